"""Jinja rendering and its filters. All text is escaped, and pictures are inlined as data URLs."""

from pathlib import Path

import jinja2
import numpy as np
from PIL import Image, ImageOps

from studio import Panel, Picture
from studio.app import uploads
from studio.app.edit_history import TRAITS
from studio.app.grains import spaced
from studio.app.lru_store import new_key
from studio.reports.pages import embedded

STATIC = Path(__file__).parent / "static"


def source(
    picture: Picture | np.ndarray | Image.Image, exact: bool = False, most_px: int = 0
) -> str:
    """Encode a picture as a data URL: PNG if ``exact``, otherwise JPEG; ``most_px`` limits it."""
    pixels = picture.pixels if isinstance(picture, Picture) else picture
    image = Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels
    if 0 < most_px < max(image.size):
        image = ImageOps.contain(image, (most_px, most_px))
    return embedded(image, "PNG" if exact else "JPEG", quality=92, subsampling=0, compress_level=1)


def ground(picture: Picture) -> str:
    """Return the picture's background as a CSS colour."""
    return "rgb({:.0f} {:.0f} {:.0f})".format(*picture.background)


def number(value: float, digits: int = 3) -> str:
    """Format a number to ``digits`` significant digits, without an exponent."""
    return np.format_float_positional(round(value, 4), digits, fractional=False, trim="-")


def trait(value: float, name: str) -> str:
    """Format a value with the precision that suits the trait ``name``."""
    if name == "size":
        return number(value, 4 if value >= 100 else 3)
    return f"{value:.3f}" if name == "round" else f"{value:.2f}"


def called(panel: Panel) -> str:
    """Return the CNN's taxon for a grain: "unknown" if it is unsure, "" if there is no CNN."""
    if panel.naming is None:
        return ""
    return spaced(panel.naming.taxon) if panel.naming.sure else "unknown"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= {one.__name__: one for one in (source, ground, number, trait, called, spaced)}
_TEMPLATES.filters |= {
    "unit": lambda unit: unit.replace("um", "µm"),
    "percent": lambda share: f"{share:.0%}",
    "share": lambda share: f"{share:.2%}",
    "thousands": lambda count: f"{count:,}",
}
_TEMPLATES.globals |= {"TRAITS": TRAITS, "limits": uploads, "new_key": new_key}


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values)

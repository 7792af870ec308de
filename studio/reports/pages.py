"""Render report templates, with images embedded as data URLs."""

import base64
import io
from pathlib import Path

import jinja2
from PIL import Image


def embedded(image: Image.Image, format: str = "PNG", **options: object) -> str:
    image.save(data := io.BytesIO(), format, **options)
    return f"data:image/{format.lower()};base64,{base64.b64encode(data.getvalue()).decode()}"


def write_page(path: Path, template: str, **values: object) -> None:
    env = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    env.filters["number"] = lambda value, form=".3f": "–" if value is None else format(value, form)
    path.write_text(env.get_template(template).render(**values), "utf-8")

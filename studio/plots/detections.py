"""Detection boxes drawn on a micrograph."""

import zlib
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from palynology.core.picture import Pixels
from palynology.io.labels import Detection

_COLOURS = ("#00e676", "#ffea00", "#00e5ff", "#ff9100", "#ffffff", "#2979ff", "#ff1744", "#c6ff00")


def overlay(pixels: Pixels, found: Sequence[Detection]) -> Image.Image:
    """Draw each box in its taxon's colour, with a label unless that would overlap another."""
    image = Image.fromarray(pixels)
    pen, line = ImageDraw.Draw(image), max(1, round(max(image.size) / 650))
    font, taxa = ImageFont.load_default(6 * line + 4), sorted({grain.taxon for grain in found})
    colours: dict[str, str] = {}
    for taxon in taxa:  # The same colour in every field, unless another taxon there has it.
        first = zlib.crc32(taxon.encode()) % len(_COLOURS)
        choices = _COLOURS[first:] + _COLOURS[:first]
        colours[taxon] = next((one for one in choices if one not in colours.values()), choices[0])
    for grain in found:
        pen.rectangle(grain.box, outline=colours[grain.taxon], width=line)
    written: list[tuple[float, float, float, float]] = []
    for grain in found:
        corner = grain.box[0], max(grain.box[1], 10 * line)
        x0, y0, x1, y1 = place = pen.textbbox(corner, grain.taxon, font, "lb")
        if not any(x0 < c and a < x1 and y0 < d and b < y1 for a, b, c, d in written):
            written.append(place)
            taxon, colour = grain.taxon, colours[grain.taxon]
            pen.text(corner, taxon, colour, font, "lb", stroke_width=line, stroke_fill="black")
    return image

"""Detections drawn on their field."""

import zlib
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from palynology.core.picture import Pixels
from palynology.io.labels import Detection

_INKS = ("#00e676", "#ffea00", "#00e5ff", "#ff9100", "#ffffff", "#2979ff", "#ff1744", "#c6ff00")


def overlay(pixels: Pixels, found: Sequence[Detection]) -> Image.Image:
    """Each box has its taxon's colour and, unless they are crowded, its name."""
    image = Image.fromarray(pixels)
    pen, line = ImageDraw.Draw(image), max(1, round(max(image.size) / 650))
    font, taxa = ImageFont.load_default(6 * line + 4), sorted({grain.taxon for grain in found})
    inks: dict[str, str] = {}
    for taxon in taxa:  # The same colour in every field, unless another taxon there has it.
        first = zlib.crc32(taxon.encode()) % len(_INKS)
        turns = _INKS[first:] + _INKS[:first]
        inks[taxon] = next((ink for ink in turns if ink not in inks.values()), turns[0])
    for grain in found:
        pen.rectangle(grain.box, outline=inks[grain.taxon], width=line)
    written: list[tuple[float, float, float, float]] = []
    for grain in found:
        corner = grain.box[0], max(grain.box[1], 10 * line)
        x0, y0, x1, y1 = place = pen.textbbox(corner, grain.taxon, font, "lb")
        if not any(x0 < c and a < x1 and y0 < d and b < y1 for a, b, c, d in written):
            written.append(place)
            pen.text(
                corner,
                grain.taxon,
                inks[grain.taxon],
                font,
                "lb",
                stroke_width=line,
                stroke_fill="black",
            )
    return image

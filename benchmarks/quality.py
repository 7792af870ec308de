"""Measure how well grain outlining and the spike trait work on held-out real grains.

python -m benchmarks.quality POLLEN73S/test [--model MODEL] [--sheets DIR]
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy.stats import mannwhitneyu

from palynology.core.picture import Picture, Pixels, contact_sheet
from palynology.io.images import read_image
from palynology.morphometry.ruler import find_outline
from studio import Studio

SPINY = ("aspilia", "cosmos", "chromolaena", "tridax", "sida", "mauritia")


def outlined(picture: Picture, label: str, side: int = 160) -> Pixels:
    """Return a labelled tile with the outline drawn in green and the body in yellow."""
    image, zoom = Image.fromarray(picture.pixels), 2 * side / max(picture.pixels.shape)
    tile = Image.new("RGB", (2 * side, 2 * side), "grey")
    tile.paste(image.resize((round(image.width * zoom), round(image.height * zoom))))
    pen = ImageDraw.Draw(tile)
    if outline := find_outline(picture.pixels):
        for curve, colour in ((outline.body, "yellow"), (outline, "lime")):
            pen.polygon((curve.points * zoom).ravel().tolist(), outline=colour, width=2)
    pen.text((2, 2), label, "red", font_size=22)
    return np.asarray(tile.reduce(2))


def ruler(lab: Studio, files: list[Path]) -> None:
    """Print how many grains are found, and how well spike separates spiny taxa from the rest."""
    pictures = [read_image(file) for file in files]
    traits = [lab.measure(picture) for picture in pictures]
    spikes = np.array([found.spike if found else 0 for found in traits])
    spiny = np.array([file.parent.name.startswith(SPINY) for file in files])
    auc = mannwhitneyu(spikes[spiny], spikes[~spiny]).statistic / spiny.sum() / (~spiny).sum()
    print(f"grain found in {sum(map(bool, traits))} of {len(files)}; spike AUC {auc:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("test", type=Path)
    parser.add_argument("--model", default="bundled")
    parser.add_argument("--sheets", type=Path, help="a folder for pictures to look at")
    options = parser.parse_args()
    lab, files = Studio.load(options.model), sorted(options.test.glob("*/*"))
    one_each = list({file.parent: file for file in files}.values())
    if options.sheets:
        options.sheets.mkdir(exist_ok=True)
        tiles = [outlined(read_image(file), file.parent.name) for file in one_each]
        contact_sheet(tiles, 11).save(options.sheets / "outlines.png")
    ruler(lab, files)


if __name__ == "__main__":
    main()

"""How well the ruler, the CNN, projection and edits work on held-out real grains.

python -m benchmarks.quality POLLEN73S/test [--model MODEL] [--sheets DIR]
"""

import argparse
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy.stats import mannwhitneyu

from palynology.images import Picture, Pixels, contact_sheet, read_image
from palynology.ruler import find_outline
from studio import Latent, Studio

SPINY = ("aspilia", "cosmos", "chromolaena", "tridax", "sida", "mauritia")


def outlined(picture: Picture, label: str, side: int = 160) -> Pixels:
    """The outline in green, over the body in yellow."""
    image, zoom = Image.fromarray(picture.pixels), 2 * side / max(picture.pixels.shape)
    tile = Image.new("RGB", (2 * side, 2 * side), "grey")
    tile.paste(image.resize((round(image.width * zoom), round(image.height * zoom))))
    pen = ImageDraw.Draw(tile)
    if outline := find_outline(picture.pixels):
        for curve, colour in ((outline.body, "yellow"), (outline, "lime")):
            pen.polygon((curve.points * zoom).ravel().tolist(), outline=colour, width=2)
    pen.text((2, 2), label, "red", font_size=22)
    return np.asarray(tile.reduce(2))


def ruler_and_cnn(lab: Studio, files: list[Path]) -> None:
    pictures = [read_image(file) for file in files]
    traits = [lab.measure(picture) for picture in pictures]
    spikes = np.array([found.spike if found else 0 for found in traits])
    spiny = np.array([file.parent.name.startswith(SPINY) for file in files])
    auc = mannwhitneyu(spikes[spiny], spikes[~spiny]).statistic / spiny.sum() / (~spiny).sum()
    print(f"grain found in {sum(map(bool, traits))} of {len(files)}; spike AUC {auc:.3f}")
    right = [
        lab.identify(picture).taxon == file.parent.name
        for picture, file in zip(pictures, files, strict=True)
    ]
    print(f"CNN accuracy {np.mean(right):.1%}")


def projection(lab: Studio, files: list[Path], sheets: Path | None) -> list[Latent]:
    start, pictures = time.perf_counter(), [read_image(file) for file in files]
    fitted = [(picture, fit) for picture in pictures for fit in lab.fit([picture]) if fit]
    seconds = (time.perf_counter() - start) / len(files)
    pairs = [(lab.measure(picture), lab.measure(fit.latent)) for picture, fit in fitted]
    sizes, spikes = np.array(
        [[[a.diameter, b.diameter], [a.spike, b.spike]] for a, b in pairs if a and b]
    ).transpose(1, 2, 0)
    same = [
        lab.identify(picture).taxon == lab.identify(fit.latent).taxon for picture, fit in fitted
    ]
    print(
        f"projected {len(fitted)} of {len(files)}, {seconds:.2f} s each; "
        f"median PSNR {np.median([fit.psnr_db for _, fit in fitted]):.1f} dB; "
        f"median diameter error {np.median(np.abs(sizes[1] / sizes[0] - 1)):.1%}; "
        f"spike r {np.corrcoef(spikes)[0, 1]:.2f}; same CNN taxon {np.mean(same):.0%}"
    )
    if sheets:
        tiles = [tile.pixels for _, fit in fitted for tile in (fit.target, fit.latent.picture)]
        contact_sheet(tiles, 14).save(sheets / "projections.png")
    return [fit.latent for _, fit in fitted]


def edits(lab: Studio, name: str, grains: list[Latent], sheets: Path | None) -> None:
    """Errors are medians: a share for size, and real SDs for spike and round."""
    tiles = [[grain.picture.pixels] for grain in grains]
    for trait, target in (("size", "+25%"), ("spike", "+2sd"), ("round", "-1sd")):
        start = time.perf_counter()
        results = [lab.try_edit(grain, **{trait: target}) for grain in grains]
        seconds, errors = (time.perf_counter() - start) / len(grains), []
        for other, real in lab.model.card.traits.items():
            wanted = np.array([(result.before | result.requested)[other] for result in results])
            gap = np.abs([result.measured[other] for result in results] - wanted)
            errors.append(
                f"size {np.median(gap / wanted):.1%}"
                if other == "size"
                else f"{other} {np.median(gap) / real.sd:.2f}"
            )
        reached = np.mean([result.reached[trait] for result in results])
        print(
            f"{len(grains)} {name}, {trait} {target}: reached {reached:.0%}; "
            f"off by {', '.join(errors)}; {seconds:.2f} s each"
        )
        for row, result in zip(tiles, results, strict=True):
            row.append(result.latent.picture.pixels)
    if sheets:
        contact_sheet([tile for row in tiles for tile in row], 12).save(
            sheets / f"edits-{name}.png"
        )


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
    ruler_and_cnn(lab, files)
    projected = projection(lab, one_each, options.sheets)
    edits(lab, "sampled", lab.samples(range(1000, 1024)), options.sheets)
    edits(lab, "projected", projected[::3], options.sheets)


if __name__ == "__main__":
    main()

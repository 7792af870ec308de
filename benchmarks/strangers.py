"""How honest the classifiers are: their calibration, and what they call unknown.

python -m benchmarks.strangers TEST DARK_FIELD FIELDS [--methods cnn dino contour]

TEST holds the model's own taxa. FIELDS are boxed grains of others; their Eucalyptus is left out.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import studio
from palynology.classification.linear_probe import crop
from palynology.core.picture import Picture, grey, to_pixels
from palynology.detection.metrics import calibration_error
from palynology.io.collection import by_image, list_specimens
from palynology.io.images import read_image
from palynology.slides import artifacts


def pictures_of(source: Path, without: str | None = None) -> list[tuple[Picture, str]]:
    specimens = [one for one in list_specimens(source) if one.taxon != without]
    return [
        (Picture(crop(picture.pixels, one.box, 0.25, 160)) if one.box else picture, one.taxon)
        for path, together in by_image(specimens).items()
        for picture in [read_image(path)]
        for one in together
    ]


def drawn(kind: str) -> list[Picture]:
    rng, made = np.random.default_rng(0), []
    for _ in range(60):
        thing = {"bubbles": artifacts.bubble, "debris": artifacts.fragment}.get(kind)
        depth = (thing(160, rng) if thing else np.zeros((160, 160)))[..., None] * rng.uniform(
            0.5, 1.2, 3
        ) ** (kind == "debris")
        background = rng.uniform(150, 220) * rng.normal(1, 0.04, 3)
        made.append(
            Picture(to_pixels(background * np.exp(-depth) + rng.normal(0, 1.5, depth.shape)))
        )
    return made


def main(test: Path, dark_field: Path, fields: Path, methods: list[str]) -> None:
    lab, own = studio.Studio.load(), pictures_of(test)
    groups = {
        "own, in grey": [Picture(grey(picture.pixels)) for picture, _ in own],
        "samples": lab.samples(range(146)).pictures,
        "dark field": [picture for picture, _ in pictures_of(dark_field)],
        "other taxa": [picture for picture, _ in pictures_of(fields, "Eucalyptus")],
        **{kind: drawn(kind) for kind in ("bubbles", "debris", "blanks")},
    }
    for method in methods:
        classifier = lab.classifier(method)
        names = [classifier.identify(picture) for picture, _ in own]
        right = np.array(
            [name.likeliest == taxon for name, (_, taxon) in zip(names, own, strict=True)]
        )
        error = calibration_error(
            np.array([name.confidence or 0 for name in names]), right.astype(float)
        )
        frame, start = groups["samples"][0].pixels[None], time.perf_counter()
        for _ in range(50):
            classifier.name_frames(frame)
        cost = 20 * (time.perf_counter() - start)
        print(f"{method}: accuracy {right.mean():.1%}, ECE {error:.3f}, {cost:.1f} ms a frame")
        answers = {"own": names} | {
            kind: list(map(classifier.identify, some)) for kind, some in groups.items()
        }
        for kind, found in answers.items():
            unknown = sum(name.taxon == "unknown" for name in found)
            print(
                f"  {kind}: {unknown} of {len(found)} unknown",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("test", "dark_field", "fields"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--methods", nargs="+", default=["cnn", "dino", "contour"])
    main(**vars(parser.parse_args()))

"""Measure the classifiers' calibration, and how often they call unfamiliar input unknown.

python -m benchmarks.strangers TEST DARK_FIELD FIELDS [--methods cnn dino contour]

TEST holds the model's own taxa. FIELDS holds boxed grains of other taxa; Eucalyptus is left out.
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
    """Return each specimen's picture and taxon, leaving out the taxon ``without``."""
    specimens = [one for one in list_specimens(source) if one.taxon != without]
    return [
        (Picture(crop(picture.pixels, one.box, 0.25, 160)) if one.box else picture, one.taxon)
        for path, together in by_image(specimens).items()
        for picture in [read_image(path)]
        for one in together
    ]


def drawn(kind: str) -> list[Picture]:
    """Draw 60 pictures without pollen: "bubbles", "debris", or else blank backgrounds."""
    rng, pictures = np.random.default_rng(0), []
    artefact = {"bubbles": artifacts.bubble, "debris": artifacts.fragment}.get(kind)
    for _ in range(60):
        shape = artefact(160, rng) if artefact else np.zeros((160, 160))
        depth = shape[..., None] * rng.uniform(0.5, 1.2, 3) ** (kind == "debris")
        background = rng.uniform(150, 220) * rng.normal(1, 0.04, 3)
        levels = background * np.exp(-depth) + rng.normal(0, 1.5, depth.shape)
        pictures.append(Picture(to_pixels(levels)))
    return pictures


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
        pairs = zip(names, own, strict=True)
        right = np.array([name.likeliest == taxon for name, (_, taxon) in pairs])
        confidences = np.array([name.confidence or 0 for name in names])
        error = calibration_error(confidences, right.astype(float))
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
            print(f"  {kind}: {unknown} of {len(found)} unknown", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("test", "dark_field", "fields"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--methods", nargs="+", default=["cnn", "dino", "contour"])
    main(**vars(parser.parse_args()))

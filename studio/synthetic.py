"""Synthetic training sets: labelled crops, or slides with boxes and outlines."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from palynology.annotations import Field, write_coco, write_yolo
from palynology.budget import Report, quiet, track
from palynology.errors import PollenError
from palynology.files import AnyPath
from palynology.images import CORNERS, Picture
from palynology.names import find_taxon, folder_names
from palynology.ruler import find_outline, traits_of
from palynology.tables import Row, write_table
from studio.api import Studio
from studio.model import MAX_SEED, Model
from studio.outputs import new_folder
from studio.slides import Cutout, compose

FORMATS = ("crops", "yolo", "coco")
_COLUMNS = ("file", "kind", "model", "seed", "taxon", "unit", "area", "diameter", "round", "spike")
_UNLABELLED = "grain"
_ATTEMPTS = 20


@dataclass(frozen=True)
class Exported:
    images: int
    grains: int


def export(
    lab: Studio,
    output: AnyPath,
    count: int,
    format: str = "yolo",
    *,
    seed: int = 0,
    taxa: Sequence[str] = (),
    grains: int = 20,
    side: int = 640,
    overwrite: bool = False,
    report: Report = quiet,
) -> Exported:
    """Write ``count`` crops, or slides of ``side`` px with up to ``grains`` grains each.

    Every image has a random stream of its own, so a larger set begins with the smaller one.
    """
    if format not in FORMATS:
        raise PollenError(f"format {format!r}: choose {', '.join(FORMATS)}")
    if not (count >= 1 and seed >= 0 and 1 <= grains <= 200 and 128 <= side <= 4096):
        raise PollenError(
            "an export needs a count from 1, a seed from 0, 1 to 200 grains and 128 to 4096 px"
        )
    model = lab.model
    known = model.taxa or [_UNLABELLED]
    labels = sorted({find_taxon(taxon, model.taxa) for taxon in taxa} or range(len(known)))
    names = [known[label] for label in labels]
    folders, fields, rows = folder_names(names), [], []
    with new_folder(output, overwrite) as folder:
        for index in track(range(count), "Exporting", report):
            rng = np.random.default_rng([seed, index])
            if format == "crops":
                ((grain, row),) = _draw(model, [labels[index % len(labels)]], rng)
                file = Path("images", folders[grain.taxon], f"{index:06}.png")
                picture, found = grain.picture, [row]
            else:
                file = Path(
                    "images",
                    "val" if format == "yolo" and index % 10 == 9 else "train",
                    f"{index:06}.png",
                )
                mix = rng.choice(labels, min(len(labels), int(rng.integers(2, 7))), replace=False)
                drawn = list(_draw(model, rng.choice(mix, grains).tolist(), rng))
                picture, marks = compose([grain for grain, _ in drawn], side, rng)
                fields.append(Field(folder / file, side, side, tuple(marks.values())))
                found = [
                    {**drawn[place][1], **dict(zip(CORNERS, mark.box, strict=True))}
                    for place, mark in marks.items()
                ]
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            picture.save(folder / file)
            rows += [{"file": file.as_posix(), **row} for row in found]
        write_table(folder / "manifest.csv", _COLUMNS + (CORNERS if fields else ()), rows)
        if fields:
            (write_yolo if format == "yolo" else write_coco)(folder, fields, names)
    return Exported(count, len(rows))


def _draw(
    model: Model, labels: list[int], rng: np.random.Generator
) -> Iterator[tuple[Cutout, Row]]:
    """A new grain for each label, with its row of the manifest. One with no outline is redrawn."""
    scale, wanted = model.card.framing.scale, len(labels)
    for _ in range(_ATTEMPTS):
        seeds, failed = rng.integers(MAX_SEED, size=len(labels)).tolist(), []
        for seed, label, pixels in zip(
            seeds, labels, model.draw(model.sample(seeds, labels)), strict=True
        ):
            outline = find_outline(pixels)
            if outline is None:
                failed.append(label)
                continue
            taxon = (model.taxa or [_UNLABELLED])[label]
            row = {"kind": "sampled", "model": model.card.id, "seed": seed, "taxon": taxon}
            yield (
                Cutout(Picture(pixels, scale, "sampled", model.card.id), outline, taxon),
                row | asdict(traits_of(outline, scale)),
            )
        if not (labels := failed):
            return
    raise PollenError(
        f"{model.folder}: draws nothing like a grain for {len(labels)} of {wanted} samples; "
        "train it for longer"
    )

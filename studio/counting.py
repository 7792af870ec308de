"""Finding, naming and counting the grains in photographs of slides."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

from PIL import Image, ImageDraw

from palynology.budget import Report, quiet
from palynology.collection import Specimen, with_pictures
from palynology.errors import Skip, stop
from palynology.files import AnyPath, find_images, unique_stems
from palynology.finding import Detection, Search
from palynology.images import CORNERS, Picture, Pixels
from palynology.tables import write_table
from studio.api import Studio
from studio.naming import names_of
from studio.outputs import new_folder
from studio.results import UNKNOWN


def _finder(pipeline: AnyPath | Studio) -> Callable[[Picture], Sequence[Detection]]:
    if isinstance(pipeline, Studio):
        return partial(_outline_and_name, pipeline)
    from palynology.pipeline import Pipeline  # noqa: PLC0415 (Ultralytics is slow to import)

    trained = Pipeline(Path(pipeline))
    return lambda picture: trained.detect(picture.pixels)


def _outline_and_name(lab: Studio, picture: Picture) -> list[Detection]:
    found = []
    for seen in Search(picture.pixels).everywhere():
        names = names_of(lab.model, picture, seen.outline) if lab.model.card.cnn_taxa else ()
        taxon = names[0].taxon if names and names[0].sure else UNKNOWN
        found.append(Detection(seen.box, seen.certainty, taxon))
    return found


def detect(
    images: Sequence[AnyPath] | AnyPath,
    pipeline: AnyPath | Studio,
    output: AnyPath,
    *,
    overwrite: bool = False,
    report: Report = quiet,
    skip: Skip = stop,
) -> dict[str, int]:
    """Write ``detections.csv``, ``counts.csv`` and overlays, and return the count of each taxon.

    Given a `Studio` in place of a pipeline, the ruler finds the grains and its CNN names them.
    """
    stems, find = unique_stems(find_images(images)), _finder(pipeline)
    rows, counts, totals = [], [], Counter[str]()
    with new_folder(output, overwrite, stems) as folder:
        (folder / "overlays").mkdir()
        for specimen, picture in with_pictures(
            [Specimen(path) for path in stems], "Detecting", None, report, skip
        ):
            found, file = find(picture), str(specimen.path)
            rows += [
                {"file": file, **dict(zip(CORNERS, grain.box, strict=True)), **asdict(grain)}
                for grain in found
            ]
            here = Counter(grain.taxon for grain in found)
            counts += [
                {"file": file, "taxon": taxon, "count": count}
                for taxon, count in sorted(here.items()) or [("", 0)]
            ]
            totals += here
            _overlay(picture.pixels, found).save(
                folder / "overlays" / f"{stems[specimen.path]}.jpg", quality=88
            )
        write_table(folder / "detections.csv", ("file", *CORNERS, "confidence", "taxon"), rows)
        write_table(folder / "counts.csv", ("file", "taxon", "count"), counts)
    return dict(totals.most_common())


def _overlay(pixels: Pixels, found: Sequence[Detection]) -> Image.Image:
    image = Image.fromarray(pixels)
    pen, line = ImageDraw.Draw(image), max(1, round(max(image.size) / 800))
    for grain in found:
        pen.rectangle(grain.box, outline="#00e676", width=line)
    for grain in found:
        pen.text(
            grain.box[:2],
            grain.taxon,
            "white",
            anchor="lb",
            font_size=8 * line + 2,
            stroke_width=line,
            stroke_fill="black",
        )
    return image

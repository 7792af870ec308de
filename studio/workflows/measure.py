"""Measure or identify many images, with a table row for each."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import asdict, fields
from pathlib import Path

from palynology.core.errors import OnError, note, raise_error
from palynology.core.picture import Picture
from palynology.core.progress import OnProgress, no_progress
from palynology.io.archives import Sources
from palynology.io.files import AnyPath, Paths, unique_stems
from palynology.io.images import each_picture, images_in, mixed_scales
from palynology.io.outputs import new_files, new_folder
from palynology.io.tables.csv_file import Row, write_table
from palynology.morphometry.flags import SEVERAL, note_flags
from palynology.morphometry.outline import Outline
from palynology.morphometry.ruler import Traits, find_outline, has_several_grains, traits_of
from studio.progress import with_progress
from studio.workflows.results import Identification, Measurement
lazy from palynology.morphometry import contour_descriptors as contour
lazy from studio.api import Studio
lazy from studio.model.classifier import Classifier
lazy from studio.plots.contour_signal import save_signal


@with_progress
def measure_files(
    images: Paths,
    output: AnyPath | None = None,
    *,
    um_per_px: float | None = None,
    descriptors: bool = False,
    plots: AnyPath | None = None,
    overwrite: bool = False,
    report: OnProgress = no_progress,
    skip: OnError = raise_error,
) -> list[Measurement]:
    """Outline and measure the central grain of each image.

    Args:
        images: Image files, folders or zips.
        output: CSV file to write, if any.
        um_per_px: Pixel size in µm; overrides the images' own scale.
        descriptors: Add the contour signal's descriptors as columns.
        plots: Folder for a plot of each grain's contour signal and spectrum.

    Returns: A `Measurement` for each image, in µm if it has a scale and otherwise in px.
    Raises: PollenError if there are no images, or one is unreadable.
    """
    columns = [*(field.name for field in fields(Traits)), "found", "kind"]
    if descriptors:
        columns += contour.names()
    with Sources(skip) as sources:
        paths = images_in(sources.open_all(images))
        stems = unique_stems(paths if plots else ())
        with nullcontext() if plots is None else new_folder(plots, overwrite, paths) as folder:

            def read(path: Path, picture: Picture) -> Row:
                outline = find_outline(picture.pixels)
                row: dict[str, object] = {"file": sources.shown(path), **dict.fromkeys(columns)}
                row |= {"unit": picture.scale.unit, "found": bool(outline), "kind": picture.kind}
                if outline is None:
                    return row | {"flag": _flag(picture, None)}
                if folder:
                    save_signal(picture, outline, folder / f"{stems[path]}.png")
                row |= asdict(traits_of(outline, picture.scale))
                return row | (contour.descriptors(picture.pixels, outline) if descriptors else {})

            threads = 1 if folder else None  # Matplotlib is not thread-safe.
            rows = each_picture(read, paths, "Measuring", report, sources.skip, um_per_px, threads)
            table = _collect_rows(rows, columns, output, overwrite, paths)
    if mixture := mixed_scales({row["file"]: row["unit"] == "um" for row in table}):
        note(f"{mixture}; see the `unit` column")
    return list(map(Measurement, table))


@with_progress
def identify_files(
    lab: Studio | Classifier,
    images: Paths,
    output: AnyPath | None = None,
    *,
    method: str = "cnn",
    um_per_px: float | None = None,
    overwrite: bool = False,
    report: OnProgress = no_progress,
    skip: OnError = raise_error,
) -> list[Identification]:
    """Classify the central grain of each image.

    Args:
        lab: A `Studio`, or a `Classifier` from `teach`.
        images: Image files, folders or zips.
        output: CSV file to write, if any.
        method: Which of a `Studio`'s classifiers to use: "cnn", "dino" or "contour".
        um_per_px: Pixel size in µm; overrides the images' own scale.

    Returns: An `Identification` for each image.
    Raises: PollenError if the model lacks that classifier, or an image is unreadable.
    """
    with Sources(skip) as sources:
        paths = images_in(sources.open_all(images))
        classifier = lab.classifier(method) if hasattr(lab, "classifier") else lab

        def read(path: Path, picture: Picture) -> Row:
            outline = find_outline(picture.pixels)
            row = {"file": sources.shown(path), **asdict(classifier.names(picture, outline)[0])}
            return row | {"flag": _flag(picture, outline)}

        rows = each_picture(read, paths, "Identifying", report, sources.skip, um_per_px)
        columns = ["taxon", "confidence", "likeliest", "flag"]
        return list(map(Identification, _collect_rows(rows, columns, output, overwrite, paths)))


def _collect_rows(
    rows: Iterable[Row],
    columns: list[str],
    output: AnyPath | None,
    overwrite: bool,
    inputs: Sequence[Path],
) -> list[Row]:
    if output is None:
        table = list(rows)
    else:
        with new_files([Path(output)], overwrite, inputs) as (draft,):
            write_table(draft, ["file", *columns], table := list(rows))
    note_flags((row["file"], row["flag"]) for row in table)
    return table


def _flag(picture: Picture, outline: Outline | None) -> str | None:
    return outline.flag if outline else SEVERAL if has_several_grains(picture.pixels) else None

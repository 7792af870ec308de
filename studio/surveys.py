"""Measuring and naming many images, with a row for each."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING

from palynology.budget import Report, quiet
from palynology.collection import Specimen, with_pictures
from palynology.errors import Skip, stop
from palynology.files import AnyPath, find_images, unique_stems
from palynology.images import Picture
from palynology.ruler import Traits, find_outline, traits_of
from palynology.tables import Row, write_table
from palynology.tensors import in_parallel
from studio.outputs import new_files, new_folder

if TYPE_CHECKING:
    from studio.api import Studio
    from studio.classifiers import Classifier

Images = Iterable[AnyPath] | AnyPath
_MOST_AT_ONCE = 4


def measure_files(
    images: Images,
    output: AnyPath | None = None,
    *,
    um_per_px: float | None = None,
    descriptors: bool = False,
    plots: AnyPath | None = None,
    overwrite: bool = False,
    report: Report = quiet,
    skip: Skip = stop,
) -> list[Row]:
    """``descriptors`` adds those of the contour signal, drawn in the folder ``plots``."""
    stems = unique_stems(find_images(images))
    columns = [*(field.name for field in fields(Traits)), "found", "kind"]
    if descriptors:
        from palynology.contour import descriptors as contour  # noqa: PLC0415 (slow to import)

        columns += contour.names()
    with nullcontext() if plots is None else new_folder(plots, overwrite, stems) as folder:

        def read(path: Path, picture: Picture) -> Row:
            outline = find_outline(picture.pixels)
            row = {"unit": picture.scale.unit, "found": bool(outline), "kind": picture.kind}
            if outline is None:
                return row
            if folder:
                from studio.signals import save_signal  # noqa: PLC0415 (slow to import)

                save_signal(picture, outline, folder / f"{stems[path]}.png")
            row |= asdict(traits_of(outline, picture.scale))
            return row | (contour.descriptors(picture.pixels, outline) if descriptors else {})

        lanes = 1 if folder else _MOST_AT_ONCE  # Matplotlib is not for threads.
        return _tabulate(
            list(stems),
            "Measuring",
            read,
            lanes,
            columns,
            output,
            overwrite,
            report,
            skip,
            um_per_px,
        )


def identify_files(
    lab: "Studio | Classifier",
    images: Images,
    output: AnyPath | None = None,
    *,
    method: str = "cnn",
    overwrite: bool = False,
    report: Report = quiet,
    skip: Skip = stop,
) -> list[Row]:
    """By one of a studio's methods, or by a classifier of its own."""
    paths = find_images(images)
    classifier = lab.classifier(method) if hasattr(lab, "classifier") else lab

    def read(_: Path, picture: Picture) -> Row:
        return asdict(classifier.identify(picture))

    columns = ["taxon", "confidence", "likeliest"]
    return _tabulate(
        paths, "Identifying", read, _MOST_AT_ONCE, columns, output, overwrite, report, skip
    )


def _tabulate(
    paths: list[Path],
    stage: str,
    read: Callable[[Path, Picture], Row],
    lanes: int,
    columns: list[str],
    output: AnyPath | None,
    overwrite: bool,
    report: Report,
    skip: Skip,
    um_per_px: float | None = None,
) -> list[Row]:
    def row_of(opened: tuple[Specimen, Picture]) -> Row:
        path = opened[0].path
        return {"file": str(path), **dict.fromkeys(columns), **read(path, opened[1])}

    pictures = with_pictures(list(map(Specimen, paths)), stage, um_per_px, report, skip)
    rows = in_parallel(row_of, pictures, min(lanes, len(paths)))
    if output is None:
        return list(rows)
    with new_files([Path(output)], overwrite, paths) as (draft,):
        write_table(draft, ["file", *columns], table := list(rows))
    return table

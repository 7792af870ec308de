"""Write a prepared dataset from a collection of real grains."""

from collections import Counter
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import numpy as np

from palynology.core.errors import OnError, PollenError, attempt, raise_error
from palynology.core.image_stack import ImageStack, spaced
from palynology.core.picture import Picture, Pixels, contact_sheet, save_as_figure
from palynology.core.progress import OnProgress, no_progress
from palynology.core.taxa import folder_names
from palynology.detection.duplicates import Provenance, Signature
from palynology.io.archives import Sources
from palynology.io.collection import Specimen, by_image
from palynology.io.files import unique_stems
from palynology.io.images import Header, each_picture, header_of, mixed_scales
from palynology.io.tables.csv_file import write_table
from palynology.morphometry.flags import note_flags
from palynology.morphometry.outline import Outline
from palynology.morphometry.ruler import Traits, find_outline, traits_of
from training.data.dataset import framed_specimens, is_prepared, save_framing
from training.data.framing_law import RESOLUTIONS, Framing
from training.data.sources import specimens_in

_COLUMNS = ("file", "taxon", "source", "box", "found", *(field.name for field in fields(Traits)))
_SHEET_TILES = 192

Images = dict[Path, list[Specimen]]


@dataclass(frozen=True)
class _Grain:
    traits: Traits
    body_px: float
    reach: float  # In diameters.
    row: int  # Index of its outline in an on-disk stack, which keeps memory use bounded.


def write_dataset(
    source: Path,
    target: Path,
    like: Framing | int = 128,
    um_per_px: float | None = None,
    report: OnProgress = no_progress,
    skip: OnError = raise_error,
) -> Counter[bool]:
    """Frame every grain into ``target``; return the counts of grains found (True) and not (False).

    ``like`` is the framing law to use, or the resolution for which to fit a new one.
    """
    if isinstance(like, int) and like not in RESOLUTIONS:
        raise PollenError(f"the resolution must be one of {RESOLUTIONS}, not {like}")
    with Sources(skip) as sources:
        folder, outlines = sources.open(source), ImageStack()
        lister = framed_specimens if is_prepared(folder) else specimens_in
        images = by_image(dict.fromkeys(lister(folder, sources.skip)))
        headers = _headers(images, um_per_px)
        made = {path for path, header in headers.items() if header.kind != "real"}
        grains = _outline_grains(images, outlines, um_per_px, report, sources.skip)
        found = {specimen: grain for specimen, grain in grains.items() if grain}
        if not found:
            raise PollenError(f"{source}: no grain found in any image")
        framing = _fit_framing(list(found.values()), like) if isinstance(like, int) else like
        seen = Provenance.read(folder) if is_prepared(folder) else _origins(by_image(found), made)
        files = _write_frames(found, outlines, framing, target, um_per_px, report)
        rows = (
            {
                "file": files.get(specimen),
                "taxon": specimen.taxon,
                "source": sources.shown(specimen.path),
                "box": _box_text(specimen, headers),
                "found": bool(grain),
                **(asdict(grain.traits) if grain else {}),
            }
            for specimen, grain in grains.items()
        )
        write_table(target / "grains.csv", _COLUMNS, rows)
        note_flags((sources.shown(one.path), grain.traits.flag) for one, grain in found.items())
    seen.save(target)
    save_framing(target, framing, fitted=framing is not like)
    return Counter(map(bool, grains.values()))


def _box_text(specimen: Specimen, headers: dict[Path, Header]) -> str:
    edges = headers[specimen.path].in_file(specimen.box) if specimen.box else ()
    return " ".join(f"{edge:g}" for edge in edges)


def _headers(images: Images, um_per_px: float | None) -> dict[Path, Header]:
    """Return the readable images' headers, rejecting mixed units before any work is done."""
    tried = {path: attempt(header_of, path) for path in images}
    headers = {path: one for path, one in tried.items() if not isinstance(one, PollenError)}
    mixture = mixed_scales({path: one.scale.unit == "um" for path, one in headers.items()})
    if mixture and um_per_px is None:
        raise PollenError(f"{mixture}; prepare them apart, or give one scale with --um-per-px")
    return headers


def _outline_grains(
    images: Images, outlines: ImageStack, um_per_px: float | None, report: OnProgress, skip: OnError
) -> dict[Specimen, _Grain | None]:
    def grain(picture: Picture, specimen: Specimen) -> _Grain | None:
        if (outline := find_outline(picture.pixels, specimen.box)) is None:
            return None
        body_px, row = outline.body.diameter, outlines.append(outline.points.view(np.uint8))
        return _Grain(traits_of(outline, picture.scale), body_px, outline.reach / body_px, row)

    def work(path: Path, picture: Picture) -> dict[Specimen, _Grain | None]:
        return {specimen: grain(picture, specimen) for specimen in images[path]}

    parts = each_picture(work, list(images), "Outlining", report, skip, um_per_px)
    return {specimen: one for part in parts for specimen, one in part.items()}


def _fit_framing(grains: list[_Grain], resolution: int) -> Framing:
    diameters, reaches = [one.traits.diameter for one in grains], [one.reach for one in grains]
    return Framing.fit(diameters, reaches, grains[0].traits.unit, resolution)


def _write_frames(
    found: dict[Specimen, _Grain],
    outlines: ImageStack,
    framing: Framing,
    target: Path,
    um_per_px: float | None,
    report: OnProgress,
) -> dict[Specimen, str]:
    """Write the frames and their contact sheet, and return each one's file."""
    images, order = by_image(found), list(found)
    files, shown = _file_names(images), {order[row] for row in spaced(len(order), _SHEET_TILES)}
    for folder in {(target / file).parent for file in files.values()}:
        folder.mkdir(parents=True, exist_ok=True)

    def work(path: Path, picture: Picture) -> list[Pixels]:
        tiles = []
        for specimen in images[path]:
            outline = Outline(outlines.one(found[specimen].row).view(float))
            frame = framing.frame(picture, outline, found[specimen].body_px)
            frame.save(target / files[specimen])
            tiles += [frame.pixels] * (specimen in shown)
        return tiles

    parts = each_picture(work, list(images), "Framing", report, um_per_px=um_per_px)
    sheet = contact_sheet([tile for part in parts for tile in part], 16)
    save_as_figure(sheet, target / "contact-sheet.png", compress_level=1)
    return files


def _origins(images: Images, made: set[Path]) -> Provenance:
    """Return the photographs behind the grains; for generated images, those behind the model."""
    real = (
        Signature.of(path, [one.box for one in specimens if one.box])
        for path, specimens in images.items()
        if path not in made
    )
    return Provenance(tuple(real)) + Provenance.behind(made & set(images))


def _file_names(images: Images) -> dict[Specimen, str]:
    taxa = (specimen.taxon for specimens in images.values() for specimen in specimens)
    folders, stems = folder_names(taxon or "unlabelled" for taxon in taxa), unique_stems(images)
    return {
        one: f"images/{folders[one.taxon or 'unlabelled']}/{stems[path]}"
        + f"_{number:03}" * bool(one.box)
        + ".png"
        for path, specimens in images.items()
        for number, one in enumerate(specimens, 1)
    }

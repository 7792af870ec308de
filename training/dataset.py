"""A prepared dataset: a folder of frames, ``grains.csv``, ``framing.json`` and a contact sheet."""

import tempfile
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import numpy as np

from palynology.budget import Report, quiet
from palynology.collection import Specimen, with_pictures
from palynology.documents import read_document, write_document
from palynology.errors import PollenError, Skip, stop
from palynology.files import unique_stems
from palynology.images import Box, Pixels, contact_sheet, is_real, read_image
from palynology.names import folder_names
from palynology.outline import Outline
from palynology.repeats import Seen, Signature
from palynology.ruler import NUMERIC, Traits, find_outline, traits_of
from palynology.stack import Stack, spaced
from palynology.tables import read_table, write_table
from training.framing import RESOLUTIONS, Framing
from training.sources import specimens_in, unpacked

_COLUMNS = ("file", "taxon", "source", "box", "found", *(field.name for field in fields(Traits)))
_TRAITS = ("diameter", "spike", "round")  # Every release has written these.
_FORMAT = 1


@dataclass(frozen=True, eq=False)
class Frames:
    framing: Framing
    pixels: Stack
    taxa: dict[str, int]  # How many frames each taxon has; empty without labels.
    labels: list[int]  # Indices into `taxa`; zeros without labels.
    traits: dict[str, list[float]]  # The table's numeric columns, measured on the originals.
    seen: Seen = Seen()  # noqa: RUF009 (it is frozen)

    @property
    def grey(self) -> bool:
        return all((frame == frame[..., :1]).all() for frame in self.pixels)


def is_prepared(folder: Path) -> bool:
    return (folder / "framing.json").is_file()


def prepare(
    source: Path,
    target: Path,
    like: Framing | int = 128,
    um_per_px: float | None = None,
    report: Report = quiet,
    skip: Skip = stop,
) -> Counter[bool]:
    """Frame every grain by a given law, or by a new one for a given resolution.

    Returns how often a grain was and was not found.
    """
    if isinstance(like, int) and like not in RESOLUTIONS:
        raise PollenError(f"the resolution must be one of {RESOLUTIONS}, not {like}")
    # Outlines wait on disk for the law to be fitted, so that memory does not grow with them.
    with unpacked(source) as folder, tempfile.TemporaryFile() as outlines:
        specimens = list(_framed_specimens(folder)) if is_prepared(folder) else specimens_in(folder)
        found: dict[Specimen, tuple[float, Traits]] = {}
        rows: dict[Specimen, dict[str, object]] = {}
        for specimen, picture in with_pictures(
            list(dict.fromkeys(specimens)), "Outlining", um_per_px, report, skip
        ):
            outline = find_outline(picture.pixels, specimen.box)
            rows[specimen] = {
                "taxon": specimen.taxon,
                "source": str(specimen.path).replace(str(folder), str(source), 1),
                "box": " ".join(f"{edge:g}" for edge in specimen.box or ()),
                "found": bool(outline),
            }
            if outline:
                traits = traits_of(outline, picture.scale)
                found[specimen] = outline.reach / outline.body.diameter, traits
                rows[specimen] |= asdict(traits)
                np.save(outlines, outline.points)
        if not found:
            raise PollenError(f"{source}: no grain found in any image")
        framing = _fit(found, like) if isinstance(like, int) else like

        _photographs(folder, list(found)).save(target)
        outlines.seek(0)
        files, shown, sheet = _file_names(list(found)), set(spaced(len(found), 192)), []
        unread = with_pictures(list(found), "Framing", um_per_px, report)
        for index, (specimen, picture) in enumerate(unread):
            frame = framing.frame(picture, Outline(np.load(outlines)))
            (target / files[specimen]).parent.mkdir(parents=True, exist_ok=True)
            frame.save(target / files[specimen])
            rows[specimen]["file"] = files[specimen]
            sheet += [frame.pixels] * (index in shown)
    write_table(target / "grains.csv", _COLUMNS, rows.values())
    contact_sheet(sheet, 16).save(target / "contact-sheet.png")
    write_document(
        target / "framing.json",
        {"format": _FORMAT, "fitted": framing is not like, "framing": asdict(framing)},
    )
    return Counter(specimen in found for specimen in rows)


def _photographs(folder: Path, specimens: list[Specimen]) -> Seen:
    """Those that the grains come from, also by way of frames or of a generator."""
    boxes: dict[Path, list[Box]] = defaultdict(list)
    for specimen in specimens:
        boxes[specimen.path] += [specimen.box] if specimen.box else []
    if is_prepared(folder):
        return Seen.read(folder)
    made = {path for path in boxes if not is_real(path)}
    real = tuple(Signature.of(path, boxes[path]) for path in boxes if path not in made)
    return Seen(real) + Seen.behind(made)


def _file_names(specimens: list[Specimen]) -> dict[Specimen, str]:
    folders = folder_names(specimen.taxon or "unlabelled" for specimen in specimens)
    stems = unique_stems(dict.fromkeys(specimen.path for specimen in specimens))
    files, numbers = {}, Counter[Path]()
    for specimen in specimens:
        numbers[specimen.path] += 1
        name = stems[specimen.path] + (f"_{numbers[specimen.path]:03}" if specimen.box else "")
        files[specimen] = f"images/{folders[specimen.taxon or 'unlabelled']}/{name}.png"
    return files


def _fit(found: dict[Specimen, tuple[float, Traits]], resolution: int) -> Framing:
    """From each grain's reach, in diameters, and its traits."""
    examples = {traits.unit: specimen.path for specimen, (_, traits) in found.items()}
    if len(examples) > 1:
        raise PollenError(
            f"{examples['um']} is calibrated in µm but {examples['px']} is not; "
            "prepare them apart, or give one scale with --um-per-px"
        )
    diameters = [traits.diameter for _, traits in found.values()]
    reaches = [reach for reach, _ in found.values()]
    return Framing.fit(diameters, reaches, next(iter(examples)), resolution)


def has_own_framing(folder: Path) -> bool:
    """Whether the law was fitted to these grains. A borrowed one may not tell their sizes."""
    return read_document(folder / "framing.json", _FORMAT, lambda stored: bool(stored["fitted"]))


def read_framing(folder: Path) -> Framing:
    return read_document(
        folder / "framing.json", _FORMAT, lambda stored: Framing(**stored["framing"])
    )


def _framed_specimens(folder: Path) -> dict[Specimen, dict[str, float]]:
    """Each frame with its traits. Frames that the user has deleted, as bad ones, are left out."""
    table = folder / "grains.csv"
    try:
        rows = [row for row in read_table(table) if (folder / row["file"]).is_file()]
        listed = {
            Specimen(folder / row["file"], row["taxon"]): {
                name: float(row[name]) for name in NUMERIC if name in row or name in _TRAITS
            }
            for row in rows
        }
    except (KeyError, ValueError):
        raise PollenError(
            f"{table}: is no longer as `prepare` wrote it (UTF-8, commas, every column)"
        ) from None
    if not listed:
        raise PollenError(f"{folder}: no frames in this folder")
    return listed


def _read_frame(path: Path, side: int) -> Pixels:
    pixels = read_image(path).pixels
    if pixels.shape[:2] != (side, side):
        raise PollenError(f"{path}: is not a {side} px frame")
    return pixels


def load_frames(folder: Path) -> Frames:
    framing, specimens = read_framing(folder), _framed_specimens(folder)
    side = framing.resolution
    pixels = Stack(_read_frame(specimen.path, side) for specimen in specimens)
    counts = dict(sorted(Counter(specimen.taxon for specimen in specimens).items()))
    order = {taxon: index for index, taxon in enumerate(counts)}
    rows = list(specimens.values())
    traits = {name: [row[name] for row in rows] for name in rows[0]}
    labels = [order[specimen.taxon] for specimen in specimens]
    taxa = {} if set(counts) == {""} else counts
    return Frames(framing, pixels, taxa, labels, traits, Seen.read(folder))

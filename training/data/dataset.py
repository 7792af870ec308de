"""A prepared dataset: a folder of frames, ``grains.csv``, ``framing.json`` and a contact sheet."""

from collections import Counter
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from palynology.core.errors import OnError, PollenError, attempt, raise_error, successes
from palynology.core.image_stack import ImageStack
from palynology.core.parallel import in_parallel
from palynology.core.picture import Pixels
from palynology.core.progress import OnProgress, no_progress, track
from palynology.core.taxa import canonical_names
from palynology.detection.duplicates import Provenance
from palynology.io.collection import Specimen
from palynology.io.documents import read_document, write_document
from palynology.io.images import read_image
from palynology.io.tables.spreadsheet import column_key, read_sheet
from palynology.morphometry.ruler import NUMERIC
from training.data.framing_law import Framing

_TRAITS = ("diameter", "spike", "round")  # Required columns; the others are optional.
_FORMAT = 1


@dataclass(frozen=True, eq=False)
class Frames:
    framing: Framing
    pixels: ImageStack
    taxa: dict[str, int]  # How many frames each taxon has; empty without labels.
    labels: list[int]  # Indices into `taxa`; zeros without labels.
    traits: dict[str, list[float]]  # The table's numeric columns, measured on the originals.
    seen: Provenance = Provenance()  # noqa: RUF009 (it is frozen)

    @property
    def grey(self) -> bool:
        return all((frame == frame[..., :1]).all() for frame in self.pixels)


@dataclass(frozen=True)
class FramingFile:
    """The contents of ``framing.json``."""

    fitted: bool  # Whether fitted to these grains. A borrowed law may not preserve their sizes.
    framing: Framing


def is_prepared(folder: Path) -> bool:
    return (folder / "framing.json").is_file()


def save_framing(folder: Path, framing: Framing, fitted: bool) -> None:
    content = asdict(FramingFile(fitted, framing))
    write_document(folder / "framing.json", {"format": _FORMAT, **content})


def read_framing(folder: Path) -> FramingFile:
    return read_document(folder / "framing.json", _FORMAT, FramingFile)


def framed_specimens(folder: Path, skip: OnError = raise_error) -> dict[Specimen, dict[str, float]]:
    """Return each frame's traits from ``grains.csv``, omitting frames that the user has deleted."""
    sheet = read_sheet(folder / "grains.csv")
    if lacking := [name for name in ("taxon", *_TRAITS) if name not in sheet.names]:
        raise PollenError(f"{sheet.path}: has lost its column {lacking[0]}")
    rows = [row for row in sheet.rows if (folder / row["file"]).is_file()]
    columns = [name for name in NUMERIC if column_key(name) in sheet.names]
    spelling = canonical_names(row["taxon"] for row in rows)

    def entry(row: dict[str, str]) -> tuple[Specimen, dict[str, float]]:
        traits = {name: sheet.number(row, column_key(name), row["file"]) for name in columns}
        return Specimen(folder / row["file"], spelling[row["taxon"]]), traits

    if not rows:
        raise PollenError(f"{folder}: no frames in this folder")
    return dict(successes((attempt(entry, row) for row in rows), skip))


def load_frames(
    folder: Path, report: OnProgress = no_progress, skip: OnError = raise_error
) -> Frames:
    """Read a prepared dataset. Unreadable or wrongly sized frames are reported to ``skip``."""
    framing, listed = read_framing(folder).framing, framed_specimens(folder, skip)
    side, pixels, specimens = framing.resolution, ImageStack(), []

    def read(specimen: Specimen) -> tuple[Specimen, Pixels]:
        frame = read_image(specimen.path).pixels
        if frame.shape[:2] != (side, side):
            raise PollenError(f"{specimen.path}: is not a {side} px frame")
        return specimen, frame

    frames = in_parallel(partial(attempt, read), track(list(listed), "Reading frames", report))
    for specimen, frame in successes(frames, skip):
        specimens.append(specimen)
        pixels.append(frame)
    counts = dict(sorted(Counter(specimen.taxon for specimen in specimens).items()))
    order = {taxon: index for index, taxon in enumerate(counts)}
    traits = {name: [listed[one][name] for one in specimens] for name in listed[specimens[0]]}
    labels = [order[specimen.taxon] for specimen in specimens]
    taxa = {} if set(counts) == {""} else counts
    return Frames(framing, pixels, taxa, labels, traits, Provenance.read(folder))

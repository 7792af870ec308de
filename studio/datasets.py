"""From a collection of real grains to frames."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from palynology.budget import Report, quiet
from palynology.errors import PollenError, Skip, stop
from palynology.files import AnyPath
from studio.model import Model
from studio.outputs import new_folder
from training import dataset
from training.dataset import Frames
from training.framing import Framing
from training.sources import specimens_in, unpacked, unwrapped


@dataclass(frozen=True)
class Prepared:
    frames: int
    without_grain: int


def prepare(
    source: AnyPath,
    output: AnyPath,
    *,
    resolution: int | None = None,
    like: AnyPath | None = None,
    um_per_px: float | None = None,
    overwrite: bool = False,
    report: Report = quiet,
    skip: Skip = stop,
) -> Prepared:
    """Frame every grain, by a law fitted to this collection or by that of the model ``like``."""
    framing = None if like is None else Model(like).card.framing
    if framing and resolution not in (None, framing.resolution):
        raise PollenError(f"{like}: has {framing.resolution} px frames, not {resolution} px")
    with new_folder(output, overwrite, [source]) as folder:
        found = dataset.prepare(
            Path(source), folder, framing or resolution or 128, um_per_px, report, skip
        )
    return Prepared(found[True], found[False])


def taxon_folders(folder: AnyPath) -> Path:
    """``folder``, or the only folder in it if that is the one that holds the taxa."""
    return unwrapped(Path(folder))


def list_collection(source: AnyPath) -> list[str]:
    """The taxon of each grain that a source lists, blank without labels. No image is read."""
    with unpacked(Path(source)) as folder:
        return [specimen.taxon for specimen in specimens_in(folder)]


def frames_of(
    source: Path, like: Framing | int | None, um_per_px: float | None, report: Report, skip: Skip
) -> Frames:
    """A source's frames: as they are if it is prepared as asked, otherwise prepared now."""
    if dataset.is_prepared(source) and um_per_px is None:
        framing = dataset.read_framing(source)
        like = like or framing.resolution
        if like == framing or (like == framing.resolution and dataset.has_own_framing(source)):
            return dataset.load_frames(source)
    with TemporaryDirectory(prefix="pollen-studio-") as scratch:
        dataset.prepare(source, Path(scratch), like or 128, um_per_px, report, skip)
        return dataset.load_frames(Path(scratch))

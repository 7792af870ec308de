"""From a collection of real grains to frames."""

from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from palynology.core import limits
from palynology.core.errors import OnError, PollenError, raise_error
from palynology.core.progress import OnProgress, no_progress
from palynology.io.archives import Sources, extract, unwrapped
from palynology.io.collection import Specimen
from palynology.io.files import AnyPath
from palynology.io.outputs import new_folder
from studio.model.card import ModelCard, model_folder
from studio.progress import with_progress
from training.data import dataset
from training.data.dataset import Frames
from training.data.framing_law import Framing
from training.data.prepare import write_dataset
from training.data.sources import specimens_in


@dataclass(frozen=True)
class Prepared:
    frames: int
    without_grain: int


@with_progress
def prepare(
    source: AnyPath,
    output: AnyPath,
    *,
    resolution: int | None = None,
    like: AnyPath | None = None,
    um_per_px: float | None = None,
    overwrite: bool = False,
    report: OnProgress = no_progress,
    skip: OnError = raise_error,
) -> Prepared:
    """Frame every grain, by a law fitted to this collection or by that of the model ``like``."""
    framing = None if like is None else ModelCard.read(model_folder(like)).framing
    if framing and resolution not in (None, framing.resolution):
        raise PollenError(f"{like}: has {framing.resolution} px frames, not {resolution} px")
    with new_folder(output, overwrite, [source]) as folder:
        found = write_dataset(
            Path(source), folder, framing or resolution or 128, um_per_px, report, skip
        )
    return Prepared(found[True], found[False])


def taxon_folders(folder: AnyPath) -> Path:
    """``folder``, or the only folder in it if that is the one that holds the taxa."""
    return unwrapped(Path(folder))


@with_progress
def list_collection(
    source: AnyPath, skip: OnError = raise_error, confined: bool = False
) -> list[str]:
    """The taxon of each grain that a source lists, blank without labels. No pixels are read.

    Labels that somebody else wrote should be ``confined`` to the images in the source.
    """
    with Sources(skip) as sources:
        folder = sources.open(source)
        lister = dataset.framed_specimens if dataset.is_prepared(folder) else specimens_in
        if not confined:
            return [specimen.taxon for specimen in lister(folder, sources.skip)]
        errors, specimens = list[PollenError](), list[Specimen]()
        try:
            specimens += lister(folder, errors.append)
        except PollenError as error:
            errors.append(error)
        # A message starts with a path, and may quote what lies there.
        named = [Path(str(error).partition(": ")[0]) for error in errors]
        for path in [*named, *(specimen.path for specimen in specimens)]:
            if not path.resolve().is_relative_to(folder.resolve()):
                raise PollenError(f"{source}: its labels name files that lie outside it")
        if not specimens:
            raise errors[-1]
        for fault in errors:
            sources.skip(fault)
        return [specimen.taxon for specimen in specimens]


def unpack(archive: AnyPath, folder: AnyPath, most_gb: float = limits.ARCHIVE.most) -> None:
    """A zip into a new folder, outside which nothing is written."""
    extract(Path(archive), Path(folder), limit=replace(limits.ARCHIVE, most=most_gb))


def frames_of(
    source: Path,
    like: Framing | int | None,
    um_per_px: float | None,
    report: OnProgress,
    skip: OnError,
) -> Frames:
    """A source's frames: as they are if it is prepared as asked, otherwise prepared now."""
    if dataset.is_prepared(source) and um_per_px is None:
        law = dataset.read_law(source)
        like = like or law.framing.resolution
        if like == law.framing or (like == law.framing.resolution and law.fitted):
            return dataset.load_frames(source, report, skip)
    with TemporaryDirectory(prefix="pollen-studio-") as scratch:
        write_dataset(source, Path(scratch), like or 128, um_per_px, report, skip)
        return dataset.load_frames(Path(scratch), report)

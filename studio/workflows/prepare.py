"""List, unpack and frame collections of real grains."""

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
    """The result of `prepare`.

    Attributes:
        frames: Number of frames written.
        without_grain: Number of images or annotations in which no grain was found.
    """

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
    """Crop and scale each grain of a collection to a square training frame.

    Args:
        source: Folder or zip of taxon folders, crops or annotated fields, or a prepared dataset.
        output: Folder for images/, grains.csv, framing.json and contact-sheet.png.
        resolution: Frame side in px: 64, 128 (the default), 256 or 512.
        like: Model folder, or "bundled", whose framing to use instead of fitting one to `source`.
        um_per_px: Pixel size in µm; overrides the images' own scale.

    Returns: A `Prepared`, with the counts.
    Raises: PollenError if `source` is unreadable, or `resolution` is invalid or not that of `like`.
    """
    framing = None if like is None else ModelCard.read(model_folder(like)).framing
    if framing and resolution not in (None, framing.resolution):
        raise PollenError(f"{like}: has {framing.resolution} px frames, not {resolution} px")
    target = framing or resolution or 128
    with new_folder(output, overwrite, [source]) as folder:
        found = write_dataset(Path(source), folder, target, um_per_px, report, skip)
    return Prepared(found[True], found[False])


def taxon_folders(folder: AnyPath) -> Path:
    """Step into a folder that only wraps a collection, as unzipping often leaves it.

    Args:
        folder: Folder that holds a collection, directly or one level down.

    Returns: Its only subfolder if that holds more than images, otherwise `folder` itself.
    """
    return unwrapped(Path(folder))


@with_progress
def list_collection(
    source: AnyPath, skip: OnError = raise_error, confined: bool = False
) -> list[str]:
    """List the taxon of each grain in a collection, without reading pixels.

    Args:
        source: Folder or zip of taxon folders, crops or annotated fields, or a prepared dataset.
        confined: Refuse labels that name files outside `source`. Use it for untrusted labels.

    Returns: A taxon for each grain, or "" where it has no label.
    Raises: PollenError if `source` is unreadable, or a `confined` one names files outside it.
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
        # Check the errors' paths too: a message may quote the contents of the file that it names.
        named = [Path(str(error).partition(": ")[0]) for error in errors]
        for path in [*named, *(specimen.path for specimen in specimens)]:
            if not path.resolve().is_relative_to(folder.resolve()):
                raise PollenError(f"{source}: its labels name files that lie outside it")
        if not specimens:
            raise errors[-1]
        for skipped in errors:
            sources.skip(skipped)
        return [specimen.taxon for specimen in specimens]


def unpack(archive: AnyPath, folder: AnyPath, most_gb: float = limits.ARCHIVE.most) -> None:
    """Extract a zip without its hidden files, writing nothing outside `folder`.

    Args:
        archive: Zip file.
        folder: Folder to create. Its parent must exist.
        most_gb: Limit on the unpacked size, in GB.

    Raises:
        PollenError: The zip is damaged, over a limit, or too large for the disk.
        FileExistsError: `folder` exists.
    """
    extract(Path(archive), Path(folder), limit=replace(limits.ARCHIVE, most=most_gb))


def frames_of(
    source: Path,
    like: Framing | int | None,
    um_per_px: float | None,
    report: OnProgress,
    skip: OnError,
) -> Frames:
    """Load a dataset that is already framed as requested, or else frame the source temporarily."""
    if dataset.is_prepared(source) and um_per_px is None:
        stored = dataset.read_framing(source)
        like = like or stored.framing.resolution
        if like == stored.framing or (like == stored.framing.resolution and stored.fitted):
            return dataset.load_frames(source, report, skip)
    with TemporaryDirectory(prefix="pollen-studio-") as scratch:
        write_dataset(source, Path(scratch), like or 128, um_per_px, report, skip)
        return dataset.load_frames(Path(scratch), report)

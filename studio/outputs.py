"""Writing results whole or not at all, and never over earlier ones unless told to."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from palynology.errors import PollenError
from palynology.files import AnyPath

STILLS = (".png", ".svg", ".pdf")
FIGURES = (*STILLS, ".gif")
IN_PROGRESS = "in-progress"
_MARKER = ".pollen-studio"
_CHECKPOINTS = "checkpoint*"


def check_suffix(path: AnyPath, allowed: Sequence[str]) -> None:
    if Path(path).suffix.lower() not in allowed:
        raise PollenError(f"{path}: the name must end in {', '.join(allowed)}")


@contextmanager
def new_folder(
    target: AnyPath, overwrite: bool, inputs: Iterable[AnyPath] = (), resumes: str | None = None
) -> Iterator[Path]:
    """Yields a folder whose contents move into ``target`` when the work has succeeded.

    Overwriting replaces only entries of the same names, and never one of the ``inputs``.
    Work with a checkpoint stays after a failure, for an attempt that ``resumes`` the same thing.
    That text describes it; training's is blank, as its checkpoints know what they belong to.
    """
    target, existed = Path(target), Path(target).exists()
    draft = target / IN_PROGRESS
    if existed and not target.is_dir():
        raise PollenError(f"{target}: is a file, but this command writes a folder")
    for source in map(Path, inputs):
        if source.is_dir() and source.resolve() in (target.resolve(), *target.resolve().parents):
            raise PollenError(f"{target}: lies in {source}, where it would pass for a taxon")
    if draft.exists() and not (draft / _MARKER).exists():
        raise PollenError(f"{draft}: is in the way; choose another output folder")
    if (
        existed
        and not overwrite
        and any(entry != draft and not entry.name.startswith(".") for entry in target.iterdir())
    ):
        raise PollenError(f"{target}: is not empty; choose another folder, or add --overwrite")
    begun = (draft / _MARKER).read_text() if draft.exists() else None
    if begun is None or begun != resumes:
        if any(draft.glob(_CHECKPOINTS)) and not (overwrite and begun):
            raise PollenError(
                f"{target}: holds an unfinished run with other settings; "
                f"repeat its command, or {'add --overwrite' if begun else 'choose another folder'}"
            )
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        (draft / _MARKER).write_text(resumes or "")
    try:
        yield draft
        _publish(draft, target, inputs)
    except BaseException:
        if not any(draft.glob(_CHECKPOINTS)):
            shutil.rmtree(draft, ignore_errors=True)
        if not existed:
            with suppress(OSError):
                target.rmdir()
        raise
    shutil.rmtree(draft)


@contextmanager
def new_files(
    targets: list[Path], overwrite: bool, inputs: Iterable[AnyPath] = ()
) -> Iterator[list[Path]]:
    """Yields a draft path for each of some files in one folder."""
    for target in targets:
        if target.is_dir():
            raise PollenError(f"{target}: is a folder, but this command writes a file")
        if target.exists() and not overwrite:
            raise PollenError(f"{target}: already exists; choose another name, or add --overwrite")
    folder = targets[0].parent
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=folder) as draft:
        yield [Path(draft, target.name) for target in targets]
        _publish(Path(draft), folder, inputs)


def _publish(draft: Path, target: Path, inputs: Iterable[AnyPath]) -> None:
    unfinished = set(draft.glob(_CHECKPOINTS)) if draft.name == IN_PROGRESS else set()
    entries = [
        entry for entry in draft.iterdir() if entry.name != _MARKER and entry not in unfinished
    ]
    replaced = {
        (target / entry.name).resolve() for entry in entries if (target / entry.name).exists()
    }
    for path in map(Path, inputs if replaced else ()):
        if replaced & {path.resolve(), *path.resolve().parents}:
            raise PollenError(
                f"{path}: is an input and would be overwritten; choose another output"
            )
    for entry in entries:
        final = target / entry.name
        if final.is_dir() or (entry.is_dir() and final.exists()):
            final.rename(draft / f"{_MARKER}-{entry.name}")  # Deleted with the draft folder.
        entry.replace(final)

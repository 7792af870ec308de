"""Atomic output of files and folders, which never overwrites earlier results unless told to."""

import errno
import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

lazy import filelock

from palynology.core.errors import PollenError
from palynology.io.files import IN_PROGRESS, MARKER, AnyPath, entries_of, replacing, shortened

STILLS = (".png", ".svg", ".pdf")
FIGURES = (*STILLS, ".gif")
_CHECKPOINTS = "checkpoint*"
_UNRESUMABLE = "starts anew"
_JOURNAL, _REPLACED, _DONE = (f"{MARKER}-{name}" for name in ("moving", "replaced", "done"))
_LOCK = f"{MARKER}-lock"
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def check_suffix(path: AnyPath, allowed: Sequence[str]) -> None:
    if Path(path).suffix.lower() not in allowed:
        raise PollenError(f"{path}: the name must end in {', '.join(allowed)}")


def is_finished(folder: Path) -> bool:
    """Return whether ``folder`` holds results and no draft in progress."""
    return folder.is_dir() and not (folder / IN_PROGRESS).exists() and bool(entries_of(folder))


@contextmanager
def new_folder(
    target: AnyPath,
    overwrite: bool,
    inputs: Iterable[AnyPath] = (),
    resumes: str | None = None,
    outdates: Sequence[str] = (),
) -> Iterator[Path]:
    """Yield a draft folder whose contents move into ``target`` if the block succeeds.

    Overwriting replaces only entries of the same names, and never one of the ``inputs``. If the
    first name in ``outdates`` exists, marking an earlier result, all those names are removed too.

    ``resumes`` describes a resumable job. A draft with a checkpoint survives a failure, and a call
    with the same text continues it. Training passes ``""``, as its checkpoints identify their run.
    """
    target, existed, given = Path(target), Path(target).exists(), list(map(Path, inputs))
    draft = target / IN_PROGRESS
    _check_target(target, given)

    def checkpoints() -> list[Path]:
        return [] if resumes is None else list(draft.glob(_CHECKPOINTS))

    with _reporting_full_disk(target), _locked(target, target, removed=not existed):
        _roll_back(draft)
        _check_folder(target, overwrite)
        fresh = not _can_resume(draft, overwrite, resumes)
        try:
            if fresh:
                _discard(draft)
                draft.mkdir()
                (draft / MARKER).write_text(_UNRESUMABLE if resumes is None else resumes)
            yield draft
            results = sorted(set(draft.glob("[!.]*")) - set(checkpoints()))
            try:
                _publish(draft, [entry.name for entry in results], outdates, given)
            except PermissionError as error:
                _roll_back(draft)
                (kept := _unused_path(target / "new")).mkdir()
                for entry in results:
                    entry.rename(kept / entry.name)
                _discard(draft)
                raise _in_use_error(error, target, kept) from None
        except BaseException:
            _roll_back(draft)
            if not checkpoints():
                _discard(draft)
            raise


@contextmanager
def new_files(
    targets: list[Path], overwrite: bool, inputs: Iterable[AnyPath] = ()
) -> Iterator[list[Path]]:
    """Yield a draft path per target, all in one folder, and move them into place on success."""
    for target in targets:
        if target.is_dir():
            raise PollenError(f"{target}: is a folder, but this command writes a file")
        if target.exists() and not overwrite:
            raise PollenError(f"{target}: already exists; choose another name, or add --overwrite")
    _protect_inputs(targets, inputs)
    # Named after the file, so that the next attempt cleans up after a killed process.
    drafts = targets[0].with_name(f"{MARKER}-for-{shortened(targets[0].name)}")
    with _reporting_full_disk(targets[0]), _locked(drafts, targets[0], removed=True):
        try:
            yield [drafts / target.name for target in targets]
            _move_files(drafts, targets)
        finally:
            for entry in set(drafts.iterdir()) - {drafts / _LOCK}:
                entry.unlink()


def _move_files(drafts: Path, targets: list[Path]) -> None:
    for number, target in enumerate(targets):
        try:
            (drafts / target.name).replace(target)
        except PermissionError as error:
            kept = [_unused_path(one.with_stem(f"{one.stem}-new")) for one in targets[number:]]
            for one, place in zip(targets[number:], kept, strict=True):
                (drafts / one.name).rename(place)
            raise _in_use_error(error, target, *kept) from None


def _unused_path(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}-{number}") if number > 1 else path for number in count(1))
    return next(name for name in names if not name.exists())


def _in_use_error(error: PermissionError, target: Path, *kept: Path) -> PollenError:
    """Build the error for a locked target: Windows cannot replace a file that is open."""
    return PollenError(
        f"{target}: cannot be replaced, perhaps as another program has it open ({error.strerror}); "
        f"the new results are in {' and '.join(map(str, kept))}"
    )


@contextmanager
def _locked(folder: Path, target: Path, removed: bool) -> Iterator[None]:
    """Create and lock a folder; if ``removed``, delete it if left empty. A crash frees the lock."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / _LOCK, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        message = f"{target}: another command is writing it; wait, or choose another"
        raise PollenError(message) from None
    try:
        yield
    finally:
        with suppress(OSError):
            (folder / _LOCK).unlink()
        lock.release()
        if removed:
            with suppress(OSError):
                folder.rmdir()


def _check_target(target: Path, inputs: list[Path]) -> None:
    if target.exists() and not target.is_dir():
        raise PollenError(f"{target}: is a file, but this command writes a folder")
    for source in filter(Path.is_dir, inputs):
        if target.resolve().is_relative_to(source.resolve()):
            raise PollenError(f"{target}: lies in {source}, where it would pass for a taxon")


def _check_folder(target: Path, overwrite: bool) -> None:
    draft = target / IN_PROGRESS
    unmarked = draft.exists() and not (draft / MARKER).exists()
    if unmarked and (draft.is_file() or any(draft.iterdir())):
        raise PollenError(f"{draft}: is in the way; choose another output folder")
    if not overwrite and set(entries_of(target)) - {draft}:
        raise PollenError(f"{target}: is not empty; choose another folder, or add --overwrite")


def _can_resume(draft: Path, overwrite: bool, resumes: str | None) -> bool:
    """Return whether the draft is of this job. Raise rather than lose another job's checkpoint."""
    draft_job = (draft / MARKER).read_text() if (draft / MARKER).exists() else None
    if draft_job is not None and draft_job == resumes:
        return True
    unfinished = draft_job != _UNRESUMABLE and any(draft.glob(_CHECKPOINTS))
    if unfinished and not (overwrite and draft_job):
        raise PollenError(
            f"{draft.parent}: holds an unfinished run with other settings; "
            f"repeat its command, or {'add --overwrite' if draft_job else 'choose another folder'}"
        )
    return False


def _protect_inputs(doomed: Iterable[Path], inputs: Iterable[AnyPath]) -> None:
    replaced = {path.resolve() for path in doomed if path.exists()}
    for path in map(Path, inputs if replaced else ()):
        if replaced & {real := path.resolve(), *real.parents}:
            message = f"{path}: is an input and would be overwritten; choose another output"
            raise PollenError(message)


def _publish(draft: Path, names: list[str], outdates: Sequence[str], inputs: list[Path]) -> None:
    """Move the results into place, keeping a journal with which :func:`_roll_back` can undo it."""
    target = draft.parent
    earlier = any((target / sign).exists() for sign in outdates[:1])
    outgoing = dict.fromkeys([*names, *(outdates if earlier else ())])
    _protect_inputs((target / name for name in outgoing), inputs)
    (draft / _REPLACED).mkdir(exist_ok=True)
    with replacing(draft / _JOURNAL) as journal:
        journal.write_text(json.dumps(names))
    for name in outgoing:
        with suppress(FileNotFoundError):
            (target / name).rename(draft / _REPLACED / name)
        with suppress(FileNotFoundError):
            (draft / name).rename(target / name)
    _discard(draft)


def _roll_back(draft: Path) -> None:
    if not (draft / _JOURNAL).is_file():
        return
    for name in (Path(name).name for name in json.loads((draft / _JOURNAL).read_bytes())):
        if not (draft / name).exists() and (draft.parent / name).exists():
            (draft.parent / name).rename(draft / name)
    for earlier in list((draft / _REPLACED).iterdir()):
        earlier.rename(draft.parent / earlier.name)
    (draft / _JOURNAL).unlink()


def _discard(draft: Path) -> None:
    """Delete a draft. Rename it first, as a half-deleted one would look like a user's folder."""
    shutil.rmtree(done := draft.with_name(_DONE), ignore_errors=True)
    if draft.exists():
        shutil.rmtree(draft.rename(done), ignore_errors=True)


@contextmanager
def _reporting_full_disk(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _DISK_FULL:
            raise
        raise PollenError(
            f"{target}: cannot be finished ({error.strerror}); make room there and in "
            f"{tempfile.gettempdir()}, and repeat the command"
        ) from None

"""Zip archives, which are accepted wherever a folder of images is."""

import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from palynology.core import limits
from palynology.core.errors import OnError, PollenError, raise_error, reason_of
from palynology.core.taxa import safe_filename
from palynology.io.files import SUFFIXES, AnyPath, Paths, entries_of, is_hidden, listed

_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError)
_ENCRYPTED, _UTF_8 = 0x1, 0x800  # Flags of a member.
_EXEMPT_BYTES = 10**9
_DOCUMENTATION = re.compile(r"(?i)^(readme|licen[cs]e)|\.(md|pdf|docx?)$")


def is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


@contextmanager
def opened(path: Path, limit: limits.Limit = limits.ARCHIVE) -> Iterator[zipfile.ZipFile]:
    """Open a zip after checking its file count, compression ratio and size (``limit``, in GB)."""
    try:
        with path.open("rb") as file:
            # Read the count from the end record; listing a million members takes many seconds.
            end = vars(zipfile)["_EndRecData"](file)
            limits.FILES.check(end[4] if end else 0, path)
            archive = zipfile.ZipFile(file)
            size = unpacked_size(archive)
            limit.check(size / 1e9, path)
            limits.COMPRESSION_RATIO.check((size - _EXEMPT_BYTES) / path.stat().st_size, path)
            if any(member.flag_bits & _ENCRYPTED for member in archive.infolist()):
                raise PollenError(f"{path}: has a password; unpack it, and name the folder")
            yield archive
    except _ZIP_ERRORS as error:
        raise PollenError(f"{path}: not a readable zip file ({reason_of(error)})") from None


def check_size(path: Path, limit: limits.Limit) -> None:
    """Check a zip-based file's unpacked size. Any other file is left for its reader to reject."""
    if zipfile.is_zipfile(path):
        with opened(path, limit):
            pass


def unpacked_size(archive: zipfile.ZipFile) -> int:
    return sum(member.file_size for member in archive.infolist())


def extract(
    path: Path, folder: Path, skip: OnError = raise_error, limit: limits.Limit = limits.ARCHIVE
) -> None:
    """Unpack a zip into a new ``folder``. No member can escape it or overwrite another."""
    with opened(path, limit) as archive:
        folder.mkdir()
        if (size := unpacked_size(archive)) > shutil.disk_usage(folder).free:
            raise PollenError(f"{path}: needs {size / 1e9:.1f} GB free in {folder.parent.parent}")
        for member in archive.infolist():
            parts = _parts(member)
            if member.filename.endswith(("/", "\\")) or any(is_hidden(Path(one)) for one in parts):
                continue
            target = folder.joinpath(*parts)
            try:
                target.parent.mkdir(parents=True, exist_ok=True)
                with archive.open(member) as packed, target.open("xb") as file:
                    shutil.copyfileobj(packed, file)
            except FileExistsError, NotADirectoryError, IsADirectoryError:
                skip(PollenError(f"{path.joinpath(*parts)}: two files in the zip have this name"))
            except _ZIP_ERRORS as error:
                target.unlink(missing_ok=True)
                skip(PollenError(f"{path.joinpath(*parts)}: damaged ({reason_of(error)})"))


def _parts(member: zipfile.ZipInfo) -> list[str]:
    name = member.filename
    if not member.flag_bits & _UTF_8:
        with suppress(UnicodeError):  # macOS writes UTF-8 without setting the flag.
            name = name.encode("cp437").decode()
    parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    return list(map(safe_filename, parts)) if os.name == "nt" else parts


def unwrapped(folder: Path) -> Path:
    """Return the sole subfolder if it only wraps a dataset, as zips and uploads often do."""
    entries = [path for path in entries_of(folder) if not _DOCUMENTATION.search(path.name)]
    if len(entries) != 1 or not entries[0].is_dir():
        return folder
    only_images = all(path.suffix.lower() in SUFFIXES for path in entries_of(entries[0]))
    return folder if only_images else entries[0]


class Sources(ExitStack):
    """A context that unpacks a command's zip inputs and keeps temporary paths out of errors."""

    def __init__(self, skip: OnError = raise_error) -> None:
        super().__init__()
        self._skip, self._reported, self._folders = skip, set[str](), dict[Path, Path]()

    def open(self, source: AnyPath) -> Path:
        """Return a source's path, unpacking a zip into a temporary folder first."""
        if not is_archive(source := Path(source)):
            nested = (source / source.name).is_dir() and source.name  # Unzipping leaves a/a/.
            return unwrapped(source) if nested else source
        if source not in self._folders:
            scratch = self.enter_context(TemporaryDirectory(prefix="pollen-studio-"))
            self._folders[source] = Path(scratch, source.name)
            extract(source, self._folders[source], self.skip)
        return unwrapped(self._folders[source])

    def open_all(self, sources: Paths) -> list[Path]:
        return list(map(self.open, listed(sources)))

    def shown(self, thing: object) -> str:
        """Return ``str(thing)`` with each temporary folder replaced by the path of its zip."""
        text = str(thing)
        for source, folder in self._folders.items():
            text = text.replace(str(folder), str(source))
        return text

    def skip(self, error: PollenError) -> None:
        """Pass an error to the ``skip`` handler, once for each distinct message."""
        if (text := self.shown(error)) not in self._reported:
            self._skip(PollenError(text))
            self._reported.add(text)

    def __exit__(self, *failure: Any) -> None:
        if isinstance(error := failure[1], PollenError):
            error.args = (self.shown(error),)
        super().__exit__(*failure)

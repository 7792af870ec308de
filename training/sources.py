"""A SOURCE's grains, also from a zip file or a dataset made for stylegan2-ada-pytorch."""

import json
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from palynology.collection import Specimen, list_specimens
from palynology.errors import PollenError
from palynology.files import find_images, is_hidden

_MOST_FILES, _MOST_BYTES = 1_000_000, 100 * 10**9
_INDEX = "dataset.json"


@contextmanager
def unpacked(source: Path) -> Iterator[Path]:
    """The source itself or, for a zip, a scratch folder with its contents."""
    if source.suffix.lower() != ".zip" or not source.is_file():
        yield source
        return
    with TemporaryDirectory(prefix="pollen-studio-") as scratch:
        folder = Path(scratch, source.name)
        folder.mkdir()
        _extract(source, folder)
        try:
            yield unwrapped(folder)
        except PollenError as error:
            raise PollenError(str(error).replace(str(folder), str(source))) from None


def unwrapped(folder: Path) -> Path:
    """People zip or upload the folder that holds their taxa; that folder is no taxon."""
    entries = [path for path in folder.iterdir() if not is_hidden(path)]
    wrapped = len(entries) == 1 and entries[0].is_dir()
    if wrapped and any(path.is_dir() or path.suffix == ".json" for path in entries[0].iterdir()):
        return entries[0]
    return folder


def _extract(source: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(source) as archive:
            size = sum(member.file_size for member in archive.infolist())
            if len(archive.infolist()) > _MOST_FILES or size > _MOST_BYTES:
                raise PollenError(f"{source}: is over the limit of a million files or 100 GB")
            if size > shutil.disk_usage(folder).free:
                raise PollenError(f"{source}: needs {size / 1e9:.1f} GB free in {gettempdir()}")
            archive.extractall(folder)  # It keeps absolute names and `..` inside the folder.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise PollenError(f"{source}: not a readable zip file ({error})") from None


def specimens_in(source: Path) -> list[Specimen]:
    """In NVIDIA's layout the folders mean nothing, and ``dataset.json`` numbers the classes."""
    index = source / _INDEX
    try:
        content = json.loads(index.read_bytes()) if index.is_file() else None
        if not isinstance(content, dict) or "labels" not in content:
            return list_specimens(source)
        paths = find_images(source)
        if content["labels"] is None:
            return [Specimen(path) for path in paths]
        labels = {source / name.replace("\\", "/"): label for name, label in content["labels"]}
        if wrong := [path for path in paths if not isinstance(labels.get(path), int | str)]:
            raise PollenError(f"{wrong[0]}: has no class number in {_INDEX}")
    except (ValueError, TypeError, AttributeError) as error:
        raise PollenError(f"{index}: cannot read these labels ({error})") from None
    return [Specimen(path, str(labels[path])) for path in paths]

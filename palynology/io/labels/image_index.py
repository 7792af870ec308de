"""Finding the image that an annotation refers to, often by a path from another machine."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from palynology.core.errors import PollenError, attempt
from palynology.io.files import SUFFIXES, disk_key, files_under, located

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")  # Label Studio adds one to each name.


class ImageIndex:
    """A lookup by name of the images under a folder, or of the given ones among them."""

    def __init__(self, folder: Path, images: Sequence[Path] | None = None) -> None:
        self._folder, self._given, self._indexes = folder, images, dict[Path, ImageIndex]()

    @cached_property
    def images(self) -> Sequence[Path]:
        return sorted(files_under(self._folder, SUFFIXES)) if self._given is None else self._given

    def place_of(self, image: Path) -> Path:
        return image.relative_to(self._folder)

    def beside(self, labels: Path, stated: str = "") -> Path:
        """Find a label file's image: by the file's name, by ``stated``, or as the only image.

        ``stated``, the name inside the file, comes second as it goes stale when files are renamed.
        """
        homes = (one for one in labels.parents if one in self._image_folders or one == self._folder)
        home = next(homes, self._folder)
        image_index = self._indexes.setdefault(home, ImageIndex(home))
        own = labels.relative_to(home).with_suffix("")
        for name in filter(None, [own.as_posix(), own.name.partition(" - ")[0], stated.strip()]):
            if isinstance(found := attempt(image_index.find, name), Path):
                return Path(os.path.normpath(found))
        if len(image_index.images) == 1 and not Path(stated).suffix:
            return image_index.images[0]
        raise PollenError(f"{labels}: no such image as it is for; name it after its image")

    @cached_property
    def _image_folders(self) -> set[Path]:
        """The folders that contain images at any depth. Labels may be in a sibling folder."""
        folders = {path.parent for path in self.images}
        return {home for folder in folders for home in (folder, *folder.parents)}

    def find(self, name: str, subset: str = "") -> Path:
        """Find an image, trying the ``subset`` folder first. ``name.*`` matches any suffix."""
        for home in (self._folder / "images" / subset, self._folder / subset) if subset else ():
            if len(name) < 250 and (home / name).is_file():
                return home / name
        if not (name := name.replace("\\", "/")):
            raise PollenError(f"{self._folder}: some labels name no file")
        if self._given is None and len(name) < 250 and located(self._folder / name)[0].is_file():
            return self._folder / name
        for spelling in dict.fromkeys([name, unquote(name)]):
            if found := self._matches(PurePosixPath(_key(spelling))):
                if found[1:]:
                    raise PollenError(f"{self._folder}: {name} could be {found[0]} or {found[1]}")
                return found[0]
        raise PollenError(f"{self._folder}: has labels for {name}, but no such image")

    def _matches(self, path: PurePosixPath) -> list[Path]:
        """Match by ever looser rules. Never strip a prefix from both names: it may be a date."""
        stem = path.stem if path.suffix in SUFFIXES | {".*"} else path.name
        bare = _UPLOAD_PREFIX.sub("", stem)
        # If the named folder exists here, a file of the same name elsewhere is another image.
        home = path.parent.name if f"{path.parent.name}/" in self._by_key else ""
        for key in (path.name, f"{stem}.*", f"{bare}.*", f"*{stem}.*", f"0*{stem}.*"):
            if found := self._by_key.get(f"{home}/{key}"):
                return [one for one in found if _shares_tail(one, path)] or found
        return []

    @cached_property
    def _by_key(self) -> dict[str, list[Path]]:
        by_key = defaultdict(list)
        for path in self.images:
            name, stem, home = map(_key, (path.name, path.stem, path.parent.name))
            keys = [name, f"{stem}.*", f"*{_UPLOAD_PREFIX.sub('', stem)}.*"]
            keys += [f"0*{stem.lstrip('0')}.*"] * stem.isdecimal()  # Spreadsheets drop the zeros.
            for key in keys:
                for place in {home, ""}:
                    by_key[f"{place}/{key}"].append(path)
            if home:
                by_key[f"{home}/"] = []
        return by_key


def _key(name: str) -> str:
    """Normalise case and whitespace, as pasted text may contain unusual spaces."""
    return " ".join(disk_key(name).split())


def _shares_tail(image: Path, named: PurePosixPath) -> bool:
    return _key(image.parent.as_posix()).endswith("/".join(named.parent.parts[-2:]))

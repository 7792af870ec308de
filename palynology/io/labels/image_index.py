"""Finding the image that labels name. They often name it by a path on another machine."""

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
    """The images under a folder, or those of them that are given."""

    def __init__(self, folder: Path, images: Sequence[Path] | None = None) -> None:
        self._folder, self._given, self._indexes = folder, images, dict[Path, ImageIndex]()

    @cached_property
    def images(self) -> Sequence[Path]:
        return sorted(files_under(self._folder, SUFFIXES)) if self._given is None else self._given

    def place_of(self, image: Path) -> Path:
        return image.relative_to(self._folder)

    def beside(self, labels: Path, stated: str = "") -> Path:
        """The image that a file of labels is for: by its name, the name in it, or as the only one.

        The name inside comes second, as it goes stale when files are renamed.
        """
        home = next(
            (one for one in labels.parents if one in self._homes or one == self._folder),
            self._folder,
        )
        image_index = self._indexes.setdefault(home, ImageIndex(home))
        own = labels.relative_to(home).with_suffix("")
        for name in filter(None, [own.as_posix(), own.name.partition(" - ")[0], stated.strip()]):
            if isinstance(found := attempt(image_index.find, name), Path):
                return Path(os.path.normpath(found))
        if len(image_index.images) == 1 and not Path(stated).suffix:
            return image_index.images[0]
        raise PollenError(f"{labels}: no such image as it is for; name it after its image")

    @cached_property
    def _homes(self) -> set[Path]:
        """The folders with images somewhere in them. Labels may have a folder beside those."""
        return {
            home
            for folder in {path.parent for path in self.images}
            for home in (folder, *folder.parents)
        }

    def find(self, name: str, subset: str = "") -> Path:
        """``name`` may end in ``.*``, for any kind of image. A ``subset`` may have a folder."""
        for home in (self._folder / "images" / subset, self._folder / subset) if subset else ():
            if len(name) < 250 and (home / name).is_file():
                return home / name
        if not (name := name.replace("\\", "/")):
            raise PollenError(f"{self._folder}: some labels name no file")
        if self._given is None and len(name) < 250 and located(self._folder / name)[0].is_file():
            return self._folder / name
        for spelling in dict.fromkeys([name, unquote(name)]):
            if found := self._like(PurePosixPath(_key(spelling))):
                if found[1:]:
                    raise PollenError(f"{self._folder}: {name} could be {found[0]} or {found[1]}")
                return found[0]
        raise PollenError(f"{self._folder}: has labels for {name}, but no such image")

    def _like(self, path: PurePosixPath) -> list[Path]:
        """By ever looser rules. A prefix on both sides may be a date, which tells images apart."""
        stem = path.stem if path.suffix in SUFFIXES | {".*"} else path.name
        bare = _UPLOAD_PREFIX.sub("", stem)
        # Where the folder that it names is here, a namesake in another is some other image.
        home = path.parent.name if f"{path.parent.name}/" in self._named else ""
        for key in (path.name, f"{stem}.*", f"{bare}.*", f"*{stem}.*", f"0*{stem}.*"):
            found = self._named.get(f"{home}/{key}", [])
            closer = [one for one in found if _shares_tail(one, path)]
            if found:
                return closer or found
        return []

    @cached_property
    def _named(self) -> dict[str, list[Path]]:
        named = defaultdict(list)
        for path in self.images:
            name, stem, home = map(_key, (path.name, path.stem, path.parent.name))
            keys = [name, f"{stem}.*", f"*{_UPLOAD_PREFIX.sub('', stem)}.*"]
            keys += [f"0*{stem.lstrip('0')}.*"] * stem.isdecimal()  # Spreadsheets drop the zeros.
            for key in keys:
                for place in {home, ""}:
                    named[f"{place}/{key}"].append(path)
            if home:
                named[f"{home}/"] = []
        return named


def _key(name: str) -> str:
    """Pasted text has other spaces than typed text."""
    return " ".join(disk_key(name).split())


def _shares_tail(image: Path, named: PurePosixPath) -> bool:
    return _key(image.parent.as_posix()).endswith("/".join(named.parent.parts[-2:]))

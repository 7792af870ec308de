"""Pascal VOC: an XML file for each image, with boxes in pixels."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from palynology.errors import PollenError
from palynology.labels.albums import Album
from palynology.labels.fields import Sketch, Sketches

_ENDS = ("xmin", "ymin", "xmax", "ymax")


def pages_in(files: Sequence[Path]) -> list[Path]:
    """Microscopes write other XML. Beside sound pages, an empty file is a damaged one."""
    starts = {file: _start(file) for file in files if file.suffix.lower() == ".xml"}
    pages = [file for file, start in starts.items() if b"<annotation" in start or not start]
    return pages if any(starts[page] for page in pages) else []


def _start(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(2000).replace(b"\0", b"")


def read(source: Path, pages: list[Path], split: str) -> Sketches:
    folder = source if source.is_dir() else source.parent
    lists = folder / "ImageSets" / "Main"
    if (lists / "train.txt").exists():
        listing = lists / f"{split}.txt"
        lines = listing.read_text("utf-8-sig").splitlines() if listing.exists() else []
        stems = {line.strip() for line in lines}
        pages = [page for page in pages if page.stem in stems]
    elif split != "train":
        return []
    album = Album(folder)
    return [partial(_sketch, page, album) for page in pages]


def _sketch(page: Path, album: Album) -> Sketch:
    try:
        root = ElementTree.parse(page).getroot()
        boxes = [
            ([float(one.findtext(f"bndbox/{end}", "")) for end in _ENDS], one.findtext("name", ""))
            for one in root.findall("object")
        ]
        width, height = (float(root.findtext(f"size/{side}") or 0) for side in ("width", "height"))
    except (ValueError, LookupError, ElementTree.ParseError) as error:
        raise PollenError(f"{page}: cannot read these annotations ({error})") from None
    try:
        image = album.find(page.stem + ".*")
    except PollenError:  # The name inside comes second, as it goes stale when files are renamed.
        image = album.find((root.findtext("filename") or page.stem).strip())
    return Sketch(image, list(boxes), (width, height) if width and height else None)

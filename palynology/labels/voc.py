"""Pascal VOC: an XML file for each image, with boxes in pixels."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from palynology.errors import PollenError
from palynology.files import is_hidden
from palynology.labels.fields import Album, Field, field_of


def pages_in(source: Path, entries: Sequence[Path]) -> list[Path]:
    """Among a source's entries, or in its ``Annotations``. Microscopes write other XML."""
    folders = [entry for entry in entries if entry.name.lower() == "annotations" and entry.is_dir()]
    files = [*entries, *(file for folder in folders for file in sorted(folder.iterdir()))]
    pages = [file for file in files if file.suffix.lower() == ".xml" and not is_hidden(file)]
    return [page for page in pages if b"<annotation" in page.read_bytes()[:500]]


def read(source: Path, pages: list[Path], split: str) -> list[Field]:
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
    return [_field(page, album) for page in pages]


def _field(page: Path, album: Album) -> Field:
    try:
        root = ElementTree.parse(page).getroot()
        boxes = [
            (
                [
                    float(one.findtext(f"bndbox/{end}", ""))
                    for end in ("xmin", "ymin", "xmax", "ymax")
                ],
                one.findtext("name", ""),
            )
            for one in root.findall("object")
        ]
        width, height = (float(root.findtext(f"size/{side}") or 0) for side in ("width", "height"))
    except (ValueError, ElementTree.ParseError) as error:
        raise PollenError(f"{page}: cannot read these annotations ({error})") from None
    try:
        image = album.find(page.stem + ".*")
    except PollenError:  # The name inside comes second, as it goes stale when files are renamed.
        image = album.find(root.findtext("filename") or page.stem)
    return field_of(image, boxes, (width, height))

"""OME's XML, which may describe a whole set of files, cut down to the images of one file."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from palynology.core import limits


@dataclass(frozen=True)
class OwnImages:
    xml: str
    continued: bool  # Whether they all start in other files, of which this one holds more planes.


def own_images(xml: str, path: Path) -> OwnImages:
    """The images that start in this file or, if none does, those that have planes in it.

    Otherwise each file of a set would stand for all of it, and be read with the first one's scale.
    """
    root = ElementTree.fromstring(xml)
    uuid, pointer = root.get("UUID"), root.find("{*}BinaryOnly")
    if pointer is not None:
        companion = path.with_name(Path(pointer.get("MetadataFile") or path.name).name)
        if companion.name.lower().endswith((".ome", ".xml")) and companion.is_file():
            limits.DOCUMENT.check(companion.stat().st_size / 1e6, companion)
            root = ElementTree.parse(companion).getroot()
    named = root.findall(".//{*}TiffData/{*}UUID")
    ours = (
        {one.text for one in named if one.text == uuid}
        or {one.text for one in named if one.get("FileName") == path.name}
        or {one.text for one in named[:1]}  # It was renamed, and does not know its own UUID.
    )

    def is_here(planes: Element) -> bool:
        return planes.findtext("{*}UUID") in {None, *ours}

    places = {
        image: list(map(is_here, image.iterfind(".//{*}TiffData"))) or [True]
        for image in root.findall("{*}Image")
    }
    starting = [image for image, here in places.items() if here[0]]
    kept = set(starting or [image for image, here in places.items() if any(here)])
    for image in set(places) - kept:
        root.remove(image)
    for planes in filter(is_here, root.findall(".//{*}TiffData")):
        del planes[:]  # Without a UUID, the library looks in this file, whatever its name now is.
    return OwnImages(ElementTree.tostring(root, "unicode"), bool(kept) and not starting)

"""Restricting OME-XML, which may describe a multi-file set, to the images of one file."""

from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from palynology.core import limits


def own_images(xml: str, path: Path) -> tuple[str, bool]:
    """Keep the images that start in this file or, if none does, those with planes in it.

    Otherwise each file of a set would be read as the whole set, with the first file's scale.
    Return the XML, and whether every image starts in another file and only continues in this one.
    """
    root = ElementTree.fromstring(xml)
    uuid, pointer = root.get("UUID"), root.find("{*}BinaryOnly")
    if pointer is not None:
        companion = path.with_name(Path(pointer.get("MetadataFile") or path.name).name)
        if companion.name.lower().endswith((".ome", ".xml")) and companion.is_file():
            limits.DOCUMENT.check(companion.stat().st_size / 1e6, companion)
            root = ElementTree.parse(companion).getroot()
    references = root.findall(".//{*}TiffData/{*}UUID")
    own_uuids = (
        {one.text for one in references if one.text == uuid}
        or {one.text for one in references if one.get("FileName") == path.name}
        or {one.text for one in references[:1]}  # The file was renamed and has no UUID of its own.
    )

    def is_here(planes: Element) -> bool:
        return planes.findtext("{*}UUID") in {None, *own_uuids}

    places = {
        image: list(map(is_here, image.iterfind(".//{*}TiffData"))) or [True]
        for image in root.findall("{*}Image")
    }
    starting = [image for image, here in places.items() if here[0]]
    kept = set(starting or [image for image, here in places.items() if any(here)])
    for image in set(places) - kept:
        root.remove(image)
    for planes in filter(is_here, root.findall(".//{*}TiffData")):
        del planes[:]  # Without a UUID, tifffile looks in this file, even if it was renamed.
    return ElementTree.tostring(root, "unicode"), bool(kept) and not starting

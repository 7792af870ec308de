"""ImageJ's ROI Manager: a zip of regions for each image, or one region in a file."""

import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
lazy from roifile import ROI_TYPE, ImagejRoi

from palynology.core.errors import PollenError
from palynology.io.archives import opened
from palynology.io.labels import shapes
from palynology.io.labels.fields import RawLabels
from palynology.io.labels.image_index import ImageIndex

_UNNAMED = re.compile(r"(\d+-)*\d+")  # ImageJ's default name for a region is its position.


def is_page(file: Path) -> bool:
    """Return whether a file holds ImageJ regions, going by its name or its zip members."""
    if file.suffix.lower() != ".zip" or not zipfile.is_zipfile(file):
        return file.suffix.lower() == ".roi" or "roiset" in file.name.lower()
    with opened(file) as archive:
        return any(name.lower().endswith(".roi") for name in archive.namelist())


def raw_labels(image: Path, files: Sequence[Path]) -> RawLabels:
    """Read raw labels, with region names as taxa, less ImageJ's duplicate suffix (``Alnus-1``)."""
    raw = RawLabels(image, files[0])
    regions = [one for file in files for one in _regions(file)]
    names = {name for name, _ in regions}
    for numbered, region in regions:
        name = numbered
        while (base := re.sub(r"-\d+$", "", name)) != name and base in names:
            name = base
        taxon = "" if _UNNAMED.fullmatch(name) else name
        if region.roitype in (ROI_TYPE.RECT, ROI_TYPE.OVAL) and not region.composite:
            subpixel = (region.xd, region.yd, region.widthd, region.heightd)
            width, height = region.right - region.left, region.bottom - region.top
            box = subpixel if all(subpixel[2:]) else (region.left, region.top, width, height)
            raw.shapes.append((shapes.rectangle(*box), taxon))
        elif region.composite:
            raw.shapes += [(np.array(part), taxon) for part in region.coordinates(multi=True)]
        elif region.roitype in (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED):
            raw.shapes.append((np.array(region.coordinates()), taxon))
        else:
            raw.no_area(region.roitype.name.lower())
    return raw


def image_of(file: Path, image_index: ImageIndex) -> Path:
    """Find the image: ``a.zip``, ``a_RoiSet.zip`` and ``RoiSet a.zip`` all belong to ``a.tif``."""
    return image_index.beside(file, re.sub(r"(?i)[ _.-]*roi(set|s)?[ _.-]*", "", file.stem))


def _regions(file: Path) -> list[tuple[str, ImagejRoi]]:
    if file.suffix.lower() == ".zip":
        with opened(file) as archive:
            members = [Path(name) for name in archive.namelist() if name.lower().endswith(".roi")]
            stored = [(one, archive.read(one.as_posix())) for one in members if one.name[0] != "."]
    else:
        stored = [(file, file.read_bytes())]
    try:
        regions = [(path, ImagejRoi.frombytes(data)) for path, data in stored]
    except Exception as error:  # A damaged region fails with every kind of exception.
        raise PollenError(f"{file}: not ImageJ's regions ({error})") from None
    return [(region.name or path.stem, region) for path, region in regions]

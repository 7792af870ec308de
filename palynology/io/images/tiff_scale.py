"""Reading a TIFF's pixel size from any kind of metadata that `tifffile` parses."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

from tifffile import RESUNIT, TiffFile, TiffPageSeries

from palynology.io.images.units import Length, pixel_um

Pitch = tuple[Length, Length]  # A pixel's width and height.
_TAG_UNITS = ("inch", "centimeter")
_MAX_TAGGED_UM = 10  # Any program may write resolution tags; trust only small pixels.


def stated_pixel_um(tiff: TiffFile, series: TiffPageSeries) -> tuple[float, float] | None:
    """Return a pixel's (width, height) in µm, preferring instrument metadata to resolution tags."""
    for source in (_from_instrument, _from_imagej, _from_ome, _from_series, _from_tags):
        with suppress(LookupError, TypeError, ValueError, ZeroDivisionError, SyntaxError):
            for across, down in source(tiff, series):
                if size := pixel_um(across, down if down[0] else across):
                    return size
    return None


def _from_instrument(tiff: TiffFile, series: TiffPageSeries) -> Iterator[Pitch]:
    def pitch(record: Any, across: str, down: str, unit: str) -> Pitch:
        return (float(record.get(across) or 0), unit), (float(record.get(down) or 0), unit)

    if tiff.is_fei:
        for scan in ("Scan", "EScan"):
            yield pitch((tiff.fei_metadata or {}).get(scan, {}), "PixelWidth", "PixelHeight", "m")
    if tiff.is_sem:
        for name in ("ap_image_pixel_size", "ap_pixel_size"):
            if len(entry := (tiff.sem_metadata or {}).get(name, ())) == 3:
                yield (float(entry[1]), entry[2]), (0, "")
    if tiff.is_metaseries:
        plane = (tiff.metaseries_metadata or {})["PlaneInfo"]
        if plane["spatial-calibration-state"]:
            unit = plane["spatial-calibration-units"]
            yield pitch(plane, "spatial-calibration-x", "spatial-calibration-y", unit)
    if tiff.is_tvips and (camera := tiff.tvips_metadata or {}).get("TemMagnification"):
        yield pitch(camera, "PixelSizeX", "PixelSizeY", "nm")
    if tiff.is_micromanager and series.kind != "ome":
        record = series.keyframe.tags.valueof("MicroManagerMetadata") or {}
        yield pitch(record, "PixelSizeUm", "PixelSizeUm", "um")


def _from_imagej(tiff: TiffFile, series: TiffPageSeries) -> Iterator[Pitch]:
    """Read ImageJ's calibration directly, as tifffile knows fewer spellings of its units."""
    if series.kind != "ome" and (imagej := tiff.imagej_metadata):
        across, down = series.keyframe.resolution
        unit = str(imagej["unit"])
        yield (1 / across, unit), (1 / down, str(imagej.get("yunit", unit)))


def _from_series(tiff: TiffFile, series: TiffPageSeries) -> Iterator[Pitch]:
    """Read LSM, Micro-Manager, MetaMorph, FluoView, Olympus, ScanImage, slide scans and more."""
    scales, units = series.coord_scales, series.coord_units
    # Where a format states no size, tifffile falls back on the resolution tags; ignore those.
    unstated = {axis for axis in "XY" if units.get(axis, "inch") in _TAG_UNITS}
    x, y = (0 if axis in unstated else scales.get(axis, 0) for axis in "XY")
    yield (x, units.get("X", "")), (y, units.get("Y", ""))


def _from_ome(tiff: TiffFile, series: TiffPageSeries) -> Iterator[Pitch]:
    """Read OME-XML directly, as tifffile converts only some units and defaults the height to 1."""
    xml = tiff.ome_metadata or ""
    images = ElementTree.fromstring(xml).findall(".//{*}Pixels") if tiff.is_ome else []
    if len(images) == len(tiff.series):
        record = images[list(tiff.series).index(series)].attrib
        names = "PhysicalSizeX", "PhysicalSizeY"
        x, y = ((float(record.get(name, 0)), record.get(f"{name}Unit", "µm")) for name in names)
        yield x, y


def _from_tags(tiff: TiffFile, series: TiffPageSeries) -> Iterator[Pitch]:
    """Read the resolution tags, except printer or scanner dpi: multiples of 200 up to 19,200."""
    keyframe = series.keyframe
    unit = RESUNIT(keyframe.resolutionunit).name
    across, down = ((1 / count, unit) for count in keyframe.resolution)
    if size := pixel_um(across, down):
        dpi = round(25_400 / size[0])
        if size[0] <= _MAX_TAGGED_UM and (dpi % 200 or dpi > 19_200):
            yield across, down

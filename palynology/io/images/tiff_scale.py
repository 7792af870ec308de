"""The pixel size that a TIFF states, in any of the forms that `tifffile` parses."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

from tifffile import RESUNIT, TiffFile, TiffPageSeries

from palynology.io.images.units import Length, pixel_um

Pitch = tuple[Length, Length]  # Across, and down.
_OF_TAGS = ("inch", "centimeter")
_COARSEST_TAGGED_UM = 10  # Any program may write the resolution tags, and a microscope's are fine.


def stated_pixel_um(tiff: TiffFile, series: TiffPageSeries) -> tuple[float, float] | None:
    """An instrument's own record comes first, and the plain resolution tags last."""
    for source in (_of_instrument, _of_imagej, _of_ome, _of_series, _of_tags):
        with suppress(LookupError, TypeError, ValueError, ZeroDivisionError, SyntaxError):
            for across, down in source(tiff, series):
                if size := pixel_um(across, down if down[0] else across):
                    return size
    return None


def _of_instrument(tiff: TiffFile, series: TiffPageSeries) -> Iterator[Pitch]:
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


def _of_imagej(tiff: TiffFile, series: TiffPageSeries) -> Iterator[Pitch]:
    """The library knows fewer spellings of its units."""
    if series.kind != "ome" and (imagej := tiff.imagej_metadata):
        across, down = series.keyframe.resolution
        unit = str(imagej["unit"])
        yield (1 / across, unit), (1 / down, str(imagej.get("yunit", unit)))


def _of_series(tiff: TiffFile, series: TiffPageSeries) -> Iterator[Pitch]:
    """LSM, Micro-Manager, MetaMorph, FluoView, Olympus, ScanImage, slide scanners and more."""
    scales, units = series.coord_scales, series.coord_units
    # Where a format states no size, the library falls back on the tags and their units.
    across, down = (
        (scales.get(axis, 0) if units.get(axis, "inch") not in _OF_TAGS else 0, units.get(axis, ""))
        for axis in "XY"
    )
    yield across, down


def _of_ome(tiff: TiffFile, series: TiffPageSeries) -> Iterator[Pitch]:
    """The library converts only some of its units, and takes an unstated height for 1."""
    images = (
        ElementTree.fromstring(tiff.ome_metadata or "").findall(".//{*}Pixels")
        if tiff.is_ome
        else []
    )
    if len(images) == len(tiff.series):
        record = images[list(tiff.series).index(series)].attrib
        across, down = (
            (float(record.get(name, 0)), record.get(f"{name}Unit", "µm"))
            for name in ("PhysicalSizeX", "PhysicalSizeY")
        )
        yield across, down


def _of_tags(tiff: TiffFile, series: TiffPageSeries) -> Iterator[Pitch]:
    """The dots an inch of a printer or a flatbed scanner are a multiple of 200, up to 19,200."""
    key = series.keyframe
    unit = RESUNIT(key.resolutionunit).name
    across, down = ((1 / count, unit) for count in key.resolution)
    if size := pixel_um(across, down):
        dpi = round(25_400 / size[0])
        if size[0] <= _COARSEST_TAGGED_UM and (dpi % 200 or dpi > 19_200):
            yield across, down

"""Zeiss's CZI, Nikon's ND2 and Leica's LIF, whose libraries are an optional extra."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
lazy import czifile
lazy import liffile
lazy import nd2

from palynology.io.images.planes import Planes, Values
from palynology.io.images.units import pixel_um


def _unravel(sizes: Mapping[str, int], number: int) -> dict[str, int]:
    """Convert a flat index into an index along each named axis."""
    return dict(zip(sizes, map(int, np.unravel_index(number, [*sizes.values()])), strict=True))


@contextmanager
def open_czi(path: Path) -> Iterator[list[Planes]]:
    """Open a CZI file as one image per scene."""
    with czifile.CziFile(path) as file:
        yield list(map(_czi_planes, file.scenes.values()))


def _czi_planes(scene: czifile.CziImage) -> Planes:
    sizes, (*_, width, height) = scene.sizes, scene.bbox
    starts = dict(zip(sizes, scene.start, strict=True))
    others = {axis: count for axis, count in sizes.items() if axis not in "CYXS"}

    def plane(depth: int, channel: int) -> Values:
        place = _unravel(others, depth) | ({"C": channel} if "C" in sizes else {})
        chosen: dict[str, Any] = {axis: starts[axis] + index for axis, index in place.items()}
        return scene(**chosen).asarray(maxworkers=1).reshape(height, width, -1)

    across, down = scene.mpp or (0, 0)
    size, depth = pixel_um((across, "um"), (down, "um")), math.prod(others.values())
    return Planes(width, height, plane, depth, sizes.get("C", 1), sizes.get("S", 1), size)


@contextmanager
def open_nd2(path: Path) -> Iterator[list[Planes]]:
    """Open an ND2 file as one image per stage position."""
    with nd2.ND2File(path) as file:
        height, width = file.sizes["Y"], file.sizes["X"]
        channels, samples = file.sizes.get("C", 1), file.sizes.get("S", 1)
        (across, down, _), positions = file.voxel_size(), defaultdict(list)
        stated = () if file.is_legacy else file.metadata.channels
        # Without a calibration, the library gives 1 µm.
        calibrated = stated[0].volume.axesCalibrated[0] if stated else across != 1
        size = pixel_um((across, "um"), (down, "um")) if calibrated else None
        for number, place in enumerate(file.loop_indices or [{}]):
            positions[place.get("P")].append(number)

        def planes(frames: list[int]) -> Planes:
            def plane(depth: int, channel: int) -> Values:
                frame = file.read_frame(frames[depth]).reshape(channels, height, width, samples)
                return np.array(frame[channel, ..., ::-1])  # Copy the memory-mapped BGR as RGB.

            return Planes(width, height, plane, len(frames), channels, samples, size)

        yield list(map(planes, positions.values()))


@contextmanager
def open_lif(path: Path) -> Iterator[list[Planes]]:
    """Open a LIF project as its images, with one per tile of an unstitched mosaic."""
    with liffile.LifFile(path) as file:
        images = [one for one in file.images if not one.is_flim and {*"XY"} <= {*one.sizes}]
        yield [_lif_planes(one, tile) for one in images for tile in range(one.sizes.get("M", 1))]


def _lif_planes(image: Any, tile: int) -> Planes:
    sizes, coords = image.sizes, image.coords
    others = {axis: count for axis, count in sizes.items() if axis not in ("X", "Y", "S", "C", "M")}

    def plane(depth: int, channel: int) -> Values:
        place = _unravel(others, depth) | {"C": channel, "M": tile}
        if _has_padded_rows(image):
            at = tuple(place.get(axis, slice(None)) for axis in sizes)
            return np.atleast_3d(image.asarray()[at])
        return np.atleast_3d(image.frame(**{axis: place[axis] for axis in place if axis in sizes}))

    steps = [abs(float(np.diff(coords[axis][:2])[0])) if axis in coords else 0 for axis in "XY"]
    size = pixel_um((steps[0], "m"), (steps[1], "m"))
    depth, channels = math.prod(others.values()), sizes.get("C", 1)
    return Planes(sizes["X"], sizes["Y"], plane, depth, channels, sizes.get("S", 1), size)


def _has_padded_rows(image: Any) -> bool:
    """Return whether rows are padded, as by colour cameras. liffile then needs a whole read."""
    return bool(image.memory_block.size > image.nbytes)

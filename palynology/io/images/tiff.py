"""Splitting a TIFF into images, based on tifffile's series and their axes."""

import math
import os
import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import chain, product
from pathlib import Path
from xml.etree.ElementTree import ParseError

import msgspec
from tifffile import TiffFile

from palynology.core import limits
from palynology.core.picture import METADATA_KEY, Note
from palynology.core.scale import Scale
from palynology.io.images.ome import own_images
from palynology.io.images.planes import Planes, Values
from palynology.io.images.tiff_scale import stated_pixel_um
from palynology.io.images.tiff_series import LEAST_SIDE, Place, Series
lazy from palynology.io.images.tiff_pages import Pages, Thumbnail

_PLAIN = ("generic", "uniform", "shaped")  # Kinds of series that have no microscope metadata.
_EXTRAS = ("thumbnail", "label", "macro", "overview")
_POSITIONS, _CHANNELS, _AMBIGUOUS = "RMJK", "CE", "IQT"  # tifffile's axis letters.
Layer = tuple[Series, Place]  # A plane, in all its channels.
_pages_cache: dict[tuple[object, ...], Pages] = {}  # Cached, as grouping reads every page.


@contextmanager
def open_tiff(path: Path) -> Iterator[list[Planes]]:
    """Open a TIFF as one image per series, stage position and run of similar pages."""
    with ExitStack() as files:
        # Under its usual name, one Micro-Manager file would open every file of its acquisition.
        name, continued = path.name.replace("_MMStack", ""), False
        file = path if name == path.name else files.enter_context(path.open("rb"))
        tiff = files.enter_context(TiffFile(file, name=name))
        _check_complete(tiff)
        if tiff.is_ome and not tiff.is_mmstack:
            with suppress(ParseError):  # tifffile then reads it as a plain TIFF.
                xml, continues = own_images(tiff.ome_metadata or "", path)
                tiff, continued = files.enter_context(TiffFile(path, omexml=xml)), continues
        images = [one for alike in _series_in(tiff) for one in _images(tiff, alike)]
        if len(images) > 1 and tiff.series[0].kind in _PLAIN:
            images = _without_thumbnails(images)
        yield [replace(one, continued=continued, origin=_origin(tiff, one)) for one in images]


def _origin(tiff: TiffFile, image: Planes) -> Note | None:
    """Return the provenance of a picture that the studio saved, with any scale set in Fiji."""
    text = (tiff.imagej_metadata or {}).get("Properties", {}).get(METADATA_KEY)
    if text is None:
        return None
    origin = msgspec.json.decode(text, type=Note)
    return replace(origin, scale=Scale("um", min(image.pixel_um))) if image.pixel_um else origin


def _check_complete(tiff: TiffFile) -> None:
    """Raise ``EOFError`` for a truncated file, whose remaining pages tifffile would accept."""
    file, form, first = tiff.filehandle, tiff.tiff, tiff.pages.first
    file.seek(tiff.pages.next_page_offset or 0)
    link = file.read(form.offsetsize)
    declared = int((tiff.imagej_metadata or {}).get("images", 1))
    packed = declared > len(tiff.pages) == 1 and first.is_contiguous
    if len(link) < form.offsetsize or struct.unpack(form.offsetformat, link)[0] >= file.size - 2:
        raise EOFError
    if packed and first.dataoffsets[0] + declared * first.nbytes > file.size:
        raise EOFError


def _series_in(tiff: TiffFile) -> list[list[Series]]:
    """Group the image series. Plain ones of one shape go together, as pages appended singly."""
    levels = (series.levels if series.kind == "generic" else [series] for series in tiff.series)
    every = list(map(Series, chain.from_iterable(levels)))
    groups = defaultdict(list)
    for number, one in enumerate(list(filter(_is_image, every)) or every[:1]):
        plain = one.source.kind in _PLAIN
        groups[(one.shape, one.axes, one.key.dtype) if plain else number].append(one)
    return list(groups.values())


def _is_image(series: Series) -> bool:
    key, named = series.key, series.source.name.lower() in _EXTRAS
    extra = key.is_reduced or key.is_mask or key.is_subifd or named
    return not extra and min(series.width, series.height) >= LEAST_SIDE


def _images(tiff: TiffFile, alike: Sequence[Series]) -> Iterator[Planes]:
    """Yield an image for each stage position, and for each run of pages that show one subject."""
    first = alike[0]
    positions = _POSITIONS + "P" * (first.source.kind == "lsm")
    others = set(first.axes) - set(positions + _CHANNELS + "YXS")
    # ImageJ calls the pages of any stack slices, but only a focal stack has a spacing.
    no_spacing = first.source.kind == "imagej" and "spacing" not in (tiff.imagej_metadata or {})
    ambiguous = others <= set(_AMBIGUOUS + "Z" * no_spacing)

    def places(axes: str | set[str]) -> list[Place]:
        numbers = [number for number, axis in enumerate(first.axes) if axis in axes]
        limits.PLANES.check(math.prod(first.shape[n] for n in numbers), tiff.filehandle.path)
        indices = product(*(range(first.shape[number]) for number in numbers))
        return [dict(zip(numbers, index, strict=True)) for index in indices]

    size, depths = stated_pixel_um(tiff, first.source), places(others)
    for position in places(positions):
        stated = [(one, {**position, **depth}) for one in alike for depth in depths]
        channels = [one for one in places(_CHANNELS) if _any_has(stated, one)]
        layers = [layer for layer in stated if all(_any_has([layer], one) for one in channels)]
        if not (channels and layers):
            continue
        whole = _planes(layers, channels, size)
        if len(layers) * len(channels) < len(stated) * len(places(_CHANNELS)):
            whole = replace(whole, note="lacks some of the planes that it describes")
        if ambiguous and whole.depth > 1 and whole.megapixels <= limits.STACK.most:
            pages = _group_pages(tiff, (first.shape, *position.items()), whole)
            yield from _split_runs(whole, pages, layers, channels)
        else:
            yield whole


def _any_has(layers: Sequence[Layer], channel: Place) -> bool:
    return any(series.has({**place, **channel}) for series, place in layers)


def _planes(
    layers: Sequence[Layer], channels: Sequence[Place], size: tuple[float, float] | None
) -> Planes:
    def plane(depth: int, channel: int) -> Values:
        series, place = layers[depth]
        return series.plane({**place, **channels[channel]})

    first, counts = layers[0][0], (len(layers), len(channels))
    orientation = int(first.key.tags.valueof("Orientation", 1))
    return Planes(first.width, first.height, plane, *counts, first.samples, size, orientation)


def _group_pages(tiff: TiffFile, place: tuple[object, ...], whole: Planes) -> Pages:
    state = os.stat(tiff.filehandle.fileno())
    key = (state.st_dev, state.st_ino, state.st_size, state.st_mtime_ns, *place)
    if (pages := _pages_cache.get(key)) is None:
        limits.MEGAPIXELS.check(whole.width * whole.height / 1e6, tiff.filehandle.path)
        firsts = [Thumbnail.of(whole.plane(0, channel)) for channel in range(whole.channels)]
        best = max(range(whole.channels), key=lambda n: (firsts[n].shows, firsts[n].lit))
        thumbnails = [Thumbnail.of(whole.plane(depth, best)) for depth in range(whole.depth)]
        pages = _pages_cache[key] = Pages.of(thumbnails, whole.samples == whole.channels == 1)
    return pages


def _split_runs(
    whole: Planes, pages: Pages, layers: Sequence[Layer], channels: Sequence[Place]
) -> Iterator[Planes]:
    if pages.channels:
        yield replace(whole, plane=lambda _, n: whole.plane(n, 0), depth=1, channels=whole.depth)
        return
    for run in pages.runs:
        part, note = _planes(layers[run.start : run.stop], channels, whole.pixel_um), whole.note
        if pages.doubtful and len(run) > 1:
            note = (
                f"its pages {run.start + 1} to {run.stop} are taken for focal planes, and all but "
                "the sharpest are left out; if they show different grains, save each by itself"
            )
        yield replace(part, note=note)


def _without_thumbnails(images: list[Planes]) -> list[Planes]:
    """Drop the other images if all are small copies of the largest, though not tagged as such."""
    largest = max(images, key=lambda one: one.width)
    small = [
        one
        for one in images
        if 1.9 * one.width <= largest.width
        and math.isclose(one.width / one.height, largest.width / largest.height, rel_tol=0.03)
    ]
    if not small or len(small) + 1 < len(images) or largest.megapixels > limits.MEGAPIXELS.most:
        return images
    thumbnail = Thumbnail.of(largest.plane(0, 0))
    if not all(Thumbnail.of(one.plane(0, 0)).is_of(thumbnail) for one in small):
        return images
    sizes = ", ".join(f"{one.width} × {one.height} px" for one in small)
    return [replace(largest, note=f"its pages of {sizes} are taken for thumbnails, and left out")]

import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageFilter, ImageOps

from palynology.core.errors import PollenError
from palynology.core.picture import Picture, grey
from palynology.core.scale import Scale
from palynology.io.images import header_of, images_in, read_image
from palynology.morphometry.ruler import measure
from tests import microscopes
from tests.shapes import paint, placed, spiny

CLEAN = paint([placed(spiny(), 50, (40, 35))], (96, 70)).pixels
SOFT = np.asarray(Image.fromarray(CLEAN).filter(ImageFilter.GaussianBlur(2)))
STACK, DEEP = np.stack([SOFT, CLEAN, SOFT]), CLEAN.astype("u2") * 257
GREY, BLURRED = grey(CLEAN)[..., 0], grey(SOFT)[..., 0]
NOISE = np.random.default_rng(0).integers(256, size=GREY.shape, dtype="u1")
GLOW = np.where(GREY < 150, 200, 5).astype("u1")
RIMMED = np.pad(np.dstack([CLEAN, 255 + 0 * GREY])[3:-3, 3:-3], [(3, 3), (3, 3), (0, 0)])


def tiff(values, **how):
    return lambda path: tifffile.imwrite(path, values, **how)


def imagej(axes, values, **how):
    return tiff(np.array(values), imagej=True, metadata={"axes": axes}, **how)


def pillow(values, mode=None, **how):
    return lambda path: Image.fromarray(values).convert(mode).save(path, **how)


def page_by_page(path):
    for plane in (*STACK, SOFT[:9, :9]):
        tifffile.imwrite(path, plane, append=True)


IN_COLOUR = {
    "big-endian.tif": tiff(DEEP.astype(">u2"), byteorder=">", compression="lzw"),
    "12-in-16.tif": tiff(CLEAN.astype("u2") * 16),
    "packed.tif": tiff(CLEAN.astype("u2") * 16, bitspersample=12),
    "12-in-16.png": lambda path: imagecodecs.imwrite(path, CLEAN.astype("u2") * 16),
    "float.tif": tiff(CLEAN.astype("f4") / 255, photometric="rgb"),
    "float-levels.tif": tiff(CLEAN.astype("f8"), photometric="rgb"),
    "planar.tif": tiff(CLEAN.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"),
    "tiled.btf": tiff(CLEAN, tile=(32, 32), bigtiff=True, compression="zlib"),
    "stack.tif": tiff(STACK, photometric="rgb"),
    "pages.tif": page_by_page,
    "composite.tif": imagej("ZCYX", STACK.transpose(0, 3, 1, 2)),
    "one-page-described.tif": imagej("ZCYX", STACK.transpose(0, 3, 1, 2), truncate=True),
    "tiff.jpg": tiff(CLEAN),
    "png.tif": pillow(CLEAN, format="PNG"),
    "cmyk.tif": pillow(CLEAN, "CMYK"),
    "alpha.png": pillow(CLEAN, "RGBA"),
    "16-bit-alpha.tif": tiff(np.dstack([DEEP, DEEP[..., 0] | 65535]), photometric="rgb"),
    "clear-rim.tif": pillow(RIMMED),
    "cm.tif": tiff(CLEAN, imagej=True, resolution=(118, 118), metadata={"unit": "cm"}),
    "inch.tif": tiff(CLEAN, imagej=True, resolution=(300, 300), metadata={"unit": "inch"}),
    "dpi.tif": pillow(CLEAN, dpi=(300, 300)),
}
LOSSY = {
    "palette.png": lambda path: Image.fromarray(CLEAN).quantize().save(path),
    "palette.tif": lambda path: Image.fromarray(CLEAN).quantize().save(path),
    "cmyk.jpg": pillow(CLEAN, "CMYK", quality=100),
    "ycbcr.tif": pillow(CLEAN, "YCbCr"),
    "lab.tif": pillow(CLEAN, "LAB"),
    "jpeg.tif": tiff(CLEAN, compression="jpeg", compressionargs={"level": 100}, subsampling=(1, 1)),
}
IN_GREY = {
    "grey.png": pillow(GREY),
    "alpha.png": pillow(GREY, "LA"),
    "alpha.tif": pillow(GREY, "LA"),
    "16-bit.png": pillow(GREY.astype("u2") * 257),
    "16-bit.pgm": pillow(GREY.astype("u2") * 257),
    "inverted.tif": tiff(255 - GREY, photometric="miniswhite"),
    "noise-first.tif": imagej("CYX", [NOISE, GREY]),
    "glow-first.tif": imagej("CYX", [GLOW, GREY, GLOW]),
    "hyperstack.tif": imagej("ZCYX", [[GLOW, BLURRED], [GLOW, GREY]]),
    "planes-as-channels.tif": imagej("CYX", [BLURRED, GREY]),
    "ome.tif": tiff(np.array([[GLOW, GLOW], [BLURRED, GREY]]), ome=True, metadata={"axes": "CZYX"}),
}


@pytest.mark.parametrize(
    ("name", "write", "clean", "slack"),
    [
        pytest.param(name, write, clean, slack, id=f"{kind} {name}")
        for kind, files, clean, slack in (
            ("colour", IN_COLOUR, CLEAN, 1),
            ("lossy", LOSSY, CLEAN, 6),
            ("grey", IN_GREY, grey(CLEAN), 1),
        )
        for name, write in files.items()
    ],
)
def test_files_read_like_the_clean_image(tmp_path, name, write, clean, slack):
    write(tmp_path / name)
    picture, header = read_image(tmp_path / name), header_of(tmp_path / name)
    assert np.abs(picture.pixels.astype(int) - clean).max() <= slack
    assert (picture.scale, header.width, header.height, header.images) == (Scale("px"), 96, 70, 1)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_an_image_stands_as_a_viewer_shows_it(tmp_path, name, orientation):
    image = Image.fromarray(CLEAN)
    image.getexif()[274] = orientation
    image.save(tmp_path / name, exif=image.getexif())
    shown = ImageOps.exif_transpose(image)
    np.testing.assert_array_equal(read_image(tmp_path / name).pixels, shown)
    assert header_of(tmp_path / name).width == shown.width


@pytest.mark.parametrize(("low", "high"), [(103, 115), (33_000, 36_000), (500, 3000)])
def test_a_grain_in_a_few_deep_levels_measures_the_same(tmp_path, low, high):
    values = np.interp(GREY, (GREY.min(), GREY.max()), (low, high)).round().astype("u2")
    values[2, 2], values[4, 4] = 65_535, 0  # A hot pixel, and a dead one.
    tifffile.imwrite(tmp_path / "a.tif", values)
    picture = read_image(tmp_path / "a.tif")
    assert np.ptp(picture.pixels[10:]) > 128
    assert measure(picture).diameter == pytest.approx(measure(Picture(CLEAN)).diameter, rel=0.015)


def test_stretching_a_blank_conjures_no_grain(tmp_path):
    values = np.random.default_rng(0).normal(900, 4, (200, 200)) + np.linspace(0, 10, 200)
    tifffile.imwrite(tmp_path / "a.tif", values.astype("u2"))
    assert measure(read_image(tmp_path / "a.tif")) is None


def ome(size, unit, **more):
    sizes = {f"PhysicalSize{axis}": size for axis in "XY"}
    units = {f"PhysicalSize{axis}Unit": unit for axis in "XY"}
    return {"ome": True, "metadata": sizes | units | more}


@pytest.mark.parametrize(
    "how",
    [
        *(
            {"imagej": True, "resolution": (count, count), "metadata": {"unit": unit}}
            for unit, count in {
                "microns": 4,
                "\\u00B5m": 4,
                "nm": 0.004,
                "mm": 4000,
                "Centimeters": 40_000,
                "inch": 101_600,
                "\\u212B": 0.0004,
            }.items()
        ),
        {"ome": True, "metadata": {"PhysicalSizeX": 0.25}},
        ome(2500, "Å"),
        ome(2.5e-7, "m"),
        ome(250, "nm", PhysicalSizeY=0.25, PhysicalSizeYUnit="µm"),
    ],
)
def test_scale_comes_from_microscope_metadata_in_any_unit(tmp_path, how):
    tifffile.imwrite(tmp_path / "a.tif", CLEAN, **how)
    assert read_image(tmp_path / "a.tif").scale.um_per_px == pytest.approx(0.25)


def test_each_ome_image_has_its_own_name_and_scale(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        file.write(CLEAN, metadata={"PhysicalSizeX": 0.25})
        file.write(SOFT[:50], metadata={"PhysicalSizeX": 0.5})
    first, second = images_in(tmp_path)
    assert (first.name, second.name) == ("a.ome.tif", "a.ome.tif#2")
    assert (read_image(second).pixels.shape, read_image(second).scale.factor) == ((50, 96, 3), 0.5)
    with pytest.raises(PollenError, match="holds 2 images"):
        read_image(tmp_path / "a.ome.tif#3")


@pytest.mark.parametrize("um", [0.25, 0])
@pytest.mark.parametrize(("kind", "count"), [("czi", 2), ("lif", 2), ("nd2", 1)])
def test_vendors_files_give_each_image_in_focus_and_to_scale(tmp_path, kind, count, um):
    scenes = [STACK, STACK[:, ::-1]][:count]
    getattr(microscopes, f"write_{kind}")(path := tmp_path / f"Föhre.{kind.upper()}", scenes, um)
    for part, scene in zip(images_in(tmp_path), scenes, strict=True):
        np.testing.assert_array_equal(read_image(part).pixels, scene[1])
        assert read_image(part).scale.um_per_px == (pytest.approx(um) if um else None)
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(PollenError, match="not a readable image"):
        read_image(path)


def test_a_missing_extra_is_named(tmp_path):
    for kind in ("czi", "nd2", "lif"):
        (tmp_path / f"a.{kind}").write_bytes(b"some bytes")
    script = """
import sys, studio
from palynology.core.errors import attempt
sys.modules.update(czifile=None, nd2=None, liffile=None)
print(*(attempt(studio.read_image, path) for path in sys.argv[1:]))
"""
    said = subprocess.check_output([sys.executable, "-c", script, *tmp_path.iterdir()], text=True)
    assert said.count("pollen-studio[microscopes]") == 3


def test_real_microscope_files_give_their_scale_and_contrast(data):
    pictures = list(map(read_image, images_in(data / "microscope-files")))
    scales = [picture.scale.um_per_px for picture in pictures]
    assert scales == pytest.approx([0.39, 0.2, 0.39, 0.0852, 0.1956, 0.1956], rel=0.01)
    assert min(np.ptp(picture.pixels) for picture in pictures) > 128
    stack = tifffile.imread(data / "microscope-files/xyz_8bit__mitotic_plate_calibrated.tif")
    np.testing.assert_array_equal(pictures[3].pixels[..., 0], stack[1])
    light = tifffile.imread(next(data.glob("microscope-files/xyc_*")))[0]
    assert np.corrcoef(pictures[2].pixels[..., 0].ravel(), light.ravel())[0, 1] > 0.99


def test_a_png_keeps_its_scale_and_origin(tmp_path):
    Picture(CLEAN, Scale("um", 0.003, 2.5), "edited", "abc").save(tmp_path / "a.png")
    back = read_image(tmp_path / "a.png")
    assert (back.scale, back.kind, back.model_id) == (Scale("um", 0.003, 2.5), "edited", "abc")


def test_calibrating_a_frame_keeps_its_zoom():
    assert Picture(CLEAN, Scale("px", 3, 2)).calibrated(0.5).scale == Scale("um", 1.5, 2)


@pytest.mark.parametrize("name", ["half.jpg", "half.png", "half.tif"])
def test_a_truncated_file_is_named(tmp_path, name):
    Image.fromarray(CLEAN).save(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(PollenError, match=f"{name}: not a readable image"):
        read_image(path)


@pytest.mark.filterwarnings("ignore:Image size")
@pytest.mark.parametrize("side", [13_000, 100_000])
def test_a_huge_image_is_refused_by_its_header(tmp_path, side):
    Image.new("1", (1, 1)).save(path := tmp_path / "a.png")
    small = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + small[24:29]
    path.write_bytes(small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:])
    tifffile.imwrite(tmp_path / "a.tif", GREY)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength"):
            file.pages[0].tags[tag].overwrite(side)
    for name in ("a.png", "a.tif"):
        with pytest.raises(PollenError, match="over the limit of 150 megapixels"):
            read_image(tmp_path / name)

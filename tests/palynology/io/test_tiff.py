"""TIFFs as instruments lay them out: which images they hold, and at what scale."""

import json
import struct

import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageFilter

from palynology.core.errors import PollenError, PollenNote
from palynology.io.images import images_in, read_image
from palynology.morphometry.ruler import measure
from tests.shapes import ellipse, paint, placed

SIDE = 112


def disc(diameter, blur=0):
    pixels = paint([placed(ellipse(), diameter, (SIDE / 2,) * 2)], (SIDE, SIDE), noise=1).pixels
    image = Image.fromarray(pixels).convert("L")
    return np.asarray(image.filter(ImageFilter.GaussianBlur(blur)))


SPOT = np.where(disc(20) < 150, 200, 3).astype("u1")


def sizes(path):
    """The diameter of the grain in each image, and their one unit."""
    traits = [measure(read_image(one)) for one in images_in(path)]
    (unit,) = {one.unit for one in traits}
    return pytest.approx([one.diameter for one in traits], rel=0.02), unit


METASERIES = """<MetaData><PlaneInfo>
<prop id="spatial-calibration-state" type="bool" value="on"/>
<prop id="spatial-calibration-x" type="float" value="0.5"/>
<prop id="spatial-calibration-y" type="float" value="0.5"/>
<prop id="spatial-calibration-units" type="string" value="um"/>
</PlaneInfo></MetaData>"""
FEI = "[Scan]\r\nPixelWidth=5e-07\r\nPixelHeight=5e-07\r\n"
ZEISS = "0\r\nAP_IMAGE_PIXEL_SIZE\r\nImage Pixel Size = 500.0 nm\r\n"
SCALES = {
    "per centimetre": {"resolution": (20_000, 20_000), "resolutionunit": "CENTIMETER"},
    "per inch": {"resolution": (50_800, 50_800), "resolutionunit": "INCH"},
    "Thermo Fisher": {"extratags": [(34682, "s", 0, FEI, True)]},
    "Zeiss SEM": {"extratags": [(34118, "s", 0, ZEISS, True)]},
    "MetaMorph": {"description": METASERIES, "software": "MetaSeries"},
}


@pytest.mark.parametrize("form", SCALES)
def test_a_stated_pixel_size_is_read(tmp_path, form):
    tifffile.imwrite(tmp_path / "a.tif", disc(60), metadata=None, **SCALES[form])
    assert sizes(tmp_path) == ([30], "um")


@pytest.mark.parametrize("dpi", [72, 96, 300, 1200, 4800])
def test_a_printer_s_or_scanner_s_resolution_is_no_scale(tmp_path, dpi):
    tifffile.imwrite(tmp_path / "a.tif", disc(60), resolution=(dpi, dpi), resolutionunit="INCH")
    assert sizes(tmp_path) == ([60], "px")


def test_pixels_that_are_not_square_are_resampled(tmp_path):
    squashed = np.asarray(Image.fromarray(disc(60)).resize((SIDE, SIDE // 2)))
    how = {"imagej": True, "resolution": (2, 1), "metadata": {"unit": "um"}}
    tifffile.imwrite(tmp_path / "a.tif", squashed, **how)
    traits = measure(read_image(tmp_path / "a.tif"))
    assert (traits.diameter, traits.elongation) == pytest.approx((30, 1), rel=0.03)


def test_each_file_of_an_ome_set_has_its_own_image_and_scale(tmp_path):
    images = "".join(
        f'<Image ID="Image:{n}"><Pixels ID="Pixels:{n}" DimensionOrder="XYCZT" Type="uint8" '
        f'SizeX="{SIDE}" SizeY="{SIDE}" SizeC="1" SizeZ="1" SizeT="1" PhysicalSizeX="{um}" '
        f'PhysicalSizeY="{um}"><Channel ID="Channel:{n}:0" SamplesPerPixel="1"/>'
        f'<TiffData PlaneCount="1"><UUID FileName="{n}.ome.tif">urn:uuid:{n}</UUID></TiffData>'
        "</Pixels></Image>"
        for n, um in enumerate((1, 0.25))
    )
    for n, diameter in enumerate((40, 80)):
        xml = f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{n}">'
        xml = f'<?xml version="1.0"?>{xml}{images}</OME>'
        tifffile.imwrite(tmp_path / f"{n}.ome.tif", disc(diameter), description=xml, metadata=None)
    assert sizes(tmp_path) == ([40, 20], "um")


def write_micro_manager(path, positions, count):
    """Its index of positions and its summary lie between the TIFF's header and the first page."""
    counts = {"Positions": count, "Channels": 1, "Slices": 1, "Frames": 1}
    about = {"MicroManagerVersion": "2.0", "Prefix": "run", "PixelSize_um": 0.5}
    summary = json.dumps(counts | about).encode().ljust(400)
    record = json.dumps({"PixelSizeUm": 0.5}).encode().ljust(32)
    start, length = 440, 2 + 12 * 9 + 4
    step, pages, index = length + len(record) + SIDE**2, b"", b""
    for number, (position, pixels) in enumerate(positions.items()):
        at, last = start + number * step, number + 1 == len(positions)
        tags = {256: SIDE, 257: SIDE, 258: 8, 259: 1, 262: 1}
        tags |= {273: at + length + len(record), 278: SIDE, 279: SIDE**2}
        pages += struct.pack("<H", 9)
        pages += b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
        pages += struct.pack("<HHIII", 51123, 2, len(record), at + length, 0 if last else at + step)
        pages += record + pixels.tobytes()
        index += struct.pack("<5I", 0, 0, 0, position, at)
    annotations = (54773648, start + len(pages), 483765892, 0, 99384722, 0, 2355492, len(summary))
    index = struct.pack("<II", 3453623, len(positions)) + index
    path.write_bytes(b"II*\0" + struct.pack("<9I", start, *annotations) + summary + pages + index)


@pytest.mark.parametrize("files", [[[0, 1, 2]], [[0], [1], [2]]], ids=["one file", "a file each"])
def test_stage_positions_are_images_of_their_own(tmp_path, files):
    for number, positions in enumerate(files):
        grains = {position: disc(40 + 20 * position) for position in positions}
        write_micro_manager(tmp_path / f"run_MMStack_Pos{number}.ome.tif", grains, 3)
    assert sizes(tmp_path) == ([20, 30, 40], "um")


CHANNELS = {
    "two, last": (np.dstack([SPOT, disc(60)]), {}),
    "two, as samples": (np.dstack([SPOT, disc(60)]), {"planarconfig": "contig"}),
    "four, as planes": (np.stack([SPOT] * 3 + [disc(60)]), {"planarconfig": "separate"}),
    "as bare pages": (np.stack([SPOT, disc(60)]), {"metadata": None}),
}


@pytest.mark.parametrize("layout", CHANNELS)
def test_the_channel_of_transmitted_light_is_read(tmp_path, layout):
    values, how = CHANNELS[layout]
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="minisblack", **how)
    assert sizes(tmp_path) == ([60], "px")


@pytest.mark.filterwarnings("ignore:.*taken for thumbnails")
@pytest.mark.parametrize("marked", [1, 0])
def test_a_thumbnail_is_not_the_image(tmp_path, marked):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(np.asarray(Image.fromarray(disc(80)).reduce(4)), subfiletype=marked)
        file.write(disc(80))
    assert sizes(tmp_path) == ([80], "px")


@pytest.mark.parametrize("trim", [0, 4], ids=["of one size", "of several"])
def test_pages_of_different_grains_are_all_read(tmp_path, trim):
    for number, diameter in enumerate((40, 60, 80)):
        page = disc(diameter)[trim * number :, trim * number :]
        tifffile.imwrite(tmp_path / "a.tif", page, append=True, metadata=None)
    assert sizes(tmp_path) == ([40, 60, 80], "px")


def test_pages_that_may_be_planes_or_grains_are_noted(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([disc(60), disc(67)]), metadata=None)
    with pytest.warns(PollenNote, match="taken for focal planes"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize("how", [{"imagej": True}, {"metadata": None}, {"ome": True}])
@pytest.mark.parametrize("share", [0.45, 0.7])
def test_a_stack_that_is_cut_short_is_refused(tmp_path, how, share):
    stack = np.stack([disc(60, blur) for blur in (6, 4, 2, 0, 2)])
    tifffile.imwrite(path := tmp_path / "a.tif", stack, **how)
    assert sizes(path) == ([60], "px")
    path.write_bytes(path.read_bytes()[: int(share * stack.size)])
    with pytest.raises(PollenError, match=r"a\.tif.*cut short"):
        read_image(path)


def test_a_white_scale_bar_does_not_darken_a_12_bit_image(tmp_path):
    values = disc(60).astype("u2") * 16
    tifffile.imwrite(tmp_path / "plain.tif", values)
    values[-10:-5, 60:105] = 65_535
    tifffile.imwrite(tmp_path / "bar.tif", values)
    plain, barred = (read_image(tmp_path / name).pixels for name in ("plain.tif", "bar.tif"))
    np.testing.assert_array_equal(barred[:-10], plain[:-10])


def test_a_phone_s_photograph_is_read(tmp_path):
    pillow_heif.from_pillow(Image.fromarray(disc(60)).convert("RGB")).save(tmp_path / "a.HEIC")
    assert sizes(tmp_path) == ([60], "px")

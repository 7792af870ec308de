from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageFilter

from palynology.errors import PollenError
from palynology.files import find_images, unique_stems
from palynology.images import Picture, image_size, read_image
from palynology.scale import Scale
from tests.shapes import paint, placed, spiny

CLEAN = paint([placed(spiny(), 50, (40, 35))], (96, 70)).pixels
SOFT = np.asarray(Image.fromarray(CLEAN).filter(ImageFilter.GaussianBlur(2)))


def sideways(path):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(CLEAN)).save(path, exif=exif)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        (
            "16-bit.tif",
            lambda path: tifffile.imwrite(path, CLEAN.astype(">u2") * 257, compression="lzw"),
        ),
        ("12-bit.tif", lambda path: tifffile.imwrite(path, CLEAN.astype("u2") * 16)),
        (
            "float.tif",
            lambda path: tifffile.imwrite(path, CLEAN.astype("f4") / 255, photometric="rgb"),
        ),
        (
            "planar.tif",
            lambda path: tifffile.imwrite(path, CLEAN.transpose(2, 0, 1), photometric="rgb"),
        ),
        (
            "stack.tif",
            lambda path: tifffile.imwrite(path, np.stack([SOFT, CLEAN, SOFT]), photometric="rgb"),
        ),
        ("tiff.jpg", lambda path: tifffile.imwrite(path, CLEAN)),
        ("cmyk.tif", lambda path: Image.fromarray(CLEAN).convert("CMYK").save(path)),
        ("alpha.png", lambda path: Image.fromarray(CLEAN).convert("RGBA").save(path)),
        ("sideways.png", sideways),
        ("sideways.tif", sideways),
        (
            "cm.tif",
            lambda path: tifffile.imwrite(
                path, CLEAN, imagej=True, resolution=(118, 118), metadata={"unit": "cm"}
            ),
        ),
        ("dpi.tif", lambda path: Image.fromarray(CLEAN).save(path, dpi=(300, 300))),
    ],
)
def test_files_read_like_the_clean_image(tmp_path, name, write):
    write(tmp_path / name)
    picture = read_image(tmp_path / name)
    assert np.abs(picture.pixels.astype(int) - CLEAN).max() <= 1
    assert picture.scale == Scale("px")
    assert image_size(tmp_path / name) == (96, 70)


@pytest.mark.parametrize(
    "how",
    [
        {"imagej": True, "resolution": (4, 4), "metadata": {"unit": "micron"}},
        {"imagej": True, "resolution": (0.004, 0.004), "metadata": {"unit": "nm"}},
        {"ome": True, "metadata": {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25}},
    ],
)
def test_scale_comes_from_microscope_metadata(tmp_path, how):
    tifffile.imwrite(tmp_path / "a.tif", CLEAN, **how)
    scale = read_image(tmp_path / "a.tif").scale
    assert (scale.unit, scale.factor) == ("um", pytest.approx(0.25))


def test_real_microscope_files_give_their_scale(data):
    scales = [
        read_image(path).scale.factor for path in sorted((data / "microscope-files").glob("*.tif"))
    ]
    assert scales == pytest.approx([0.39, 0.2, 0.39, 0.0852], rel=0.01)


def test_a_png_keeps_its_scale_and_origin(tmp_path):
    Picture(CLEAN, Scale("um", 0.003, 2.5), "edited", "abc").save(tmp_path / "a.png")
    back = read_image(tmp_path / "a.png")
    assert (back.scale, back.kind, back.model_id) == (Scale("um", 0.003, 2.5), "edited", "abc")


def test_calibrating_a_frame_keeps_its_zoom():
    assert Picture(CLEAN, Scale("px", 3, 2)).calibrated(0.5).scale == Scale("um", 1.5, 2)


def test_a_truncated_file_is_named(tmp_path):
    Image.fromarray(CLEAN).save(path := tmp_path / "half.jpg")
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(PollenError, match=r"half\.jpg: not a readable image"):
        read_image(path)


def test_folders_are_searched_past_clutter(tmp_path):
    for name in ("b/Y.JPG", "a.png", "._a.png", "Thumbs.db", "__MACOSX/a.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert find_images([tmp_path, tmp_path / "a.png"]) == [tmp_path / "a.png", tmp_path / "b/Y.JPG"]


def test_output_names_never_collide():
    stems = unique_stems(map(Path, ["a/x.png", "b/X.jpg", "x-2.png", "x.target.png"]))
    assert list(stems.values()) == ["x", "X-2", "x-2-2", "x.target-2"]

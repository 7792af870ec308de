"""Learn the appearance of spines from real echinate grains.

python -m recipes.learn_spines OUTPUT.safetensors TAXON_FOLDER...

Each folder holds crops of one echinate taxon, and gives one kind of spine. Patches are cut around
the spines that the ruler finds on the rim, and around spots of their size on the face. The grain's
stain is taken out, and what remains is reduced to its principal components.
"""

import argparse
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from palynology.core.masks import distance_from, distance_outside, ramp
from palynology.core.picture import Floats, Pixels, to_pixels
from palynology.core.window import Window
from palynology.deformation.own_spines import with_scaled_spines
from palynology.deformation.spine_model import (
    FACE_SIDE,
    PATCH_SCALE,
    RIM_FOOT,
    RIM_HEIGHT,
    RIM_SHAPE,
    WALL_SHARE,
    Optics,
    log_levels,
    luminance,
)
from palynology.deformation.warps import pixel_places, places_of, sampled_at
from palynology.io.images import images_in, read_image
from palynology.morphometry.outline import Outline
from palynology.morphometry.ruler import find_outline
from palynology.nn.tensors import save_arrays
from training.data.framing_law import isolate

_SIDE, _COMPONENTS, _LATENTS, _COUNTS = 320, 16, 96, 16
_LEAST_HEIGHT = 0.03  # In diameters.


def _rim_patches(pixels: Pixels, outline: Outline, optics: Optics) -> list[Floats]:
    """Cut each tall spine out as its silhouette and relief, upright and at a standard height."""
    smooth = luminance(log_levels(with_scaled_spines(pixels, outline.body, 0)))
    stain = (optics.ground + WALL_SHARE * (optics.wall - optics.ground)).mean()
    inside, body = (distance_outside(one.points, _SIDE) == 0 for one in (outline, outline.body))
    silhouette = cv2.GaussianBlur((inside & ~body).astype(np.float32), (0, 0), 0.8)
    relief = luminance(log_levels(pixels)) - smooth - silhouette * (stain - smooth)
    grid = pixel_places(max(RIM_SHAPE))[: RIM_SHAPE[0], : RIM_SHAPE[1]]
    grid -= complex(RIM_SHAPE[1] / 2, RIM_FOOT)
    ring, patches = places_of(outline.points), []
    for height, rows in zip(outline.spine_heights, outline.spine_indices, strict=True):
        if height < _LEAST_HEIGHT * PATCH_SCALE:
            continue
        offsets = ring[rows] - places_of(outline.body.centre)
        tip, wall = ring[rows][np.abs(offsets).argmax()], places_of(outline.body.points)
        foot = wall[np.abs(wall - tip).argmin()]
        normal = (tip - foot) / abs(tip - foot)
        places = foot + normal * (grid.imag * height / (RIM_HEIGHT * PATCH_SCALE) - 1j * grid.real)
        own = distance_outside(outline.points[rows], _SIDE).astype(np.float32)
        near = ramp(sampled_at(distance_from(own == 0), places, True), 11, 4)
        window = ramp(np.abs(grid.real), RIM_SHAPE[1] / 2, 10) * ramp(grid.imag, -RIM_FOOT, -5)
        window *= ramp(grid.imag, RIM_SHAPE[0] - RIM_FOOT, 24)
        shape = sampled_at(silhouette * (own < 1.5), places, True)
        patches.append(np.stack([shape, sampled_at(relief, places) * near]) * window)
    return patches


def _face_patches(pixels: Pixels, body: Outline) -> list[Floats]:
    """Cut out the strongest spots: the bright or the dark ones, as the grain's focus has them."""
    levels = luminance(log_levels(pixels))
    spots = cv2.GaussianBlur(levels, (0, 0), 2) - cv2.GaussianBlur(levels, (0, 0), 5)
    face = np.abs(pixel_places(_SIDE) - places_of(body.centre)) < 0.33 * body.diameter
    spots *= np.sign((spots[face] ** 3).mean())
    peaks = np.argwhere(face & (spots == cv2.dilate(spots, np.ones((15, 15), np.uint8))))
    relief = levels - cv2.GaussianBlur(levels, (0, 0), 12)
    grid = pixel_places(FACE_SIDE) - FACE_SIDE / 2 * (1 + 1j)
    window = ramp(np.abs(grid), FACE_SIDE / 2, FACE_SIDE / 4)
    strongest = peaks[np.argsort(-spots[*peaks.T])[:12]]
    return [sampled_at(relief, grid + complex(x, y) + 0.5 + 0.5j) * window for y, x in strongest]


def _linear_model(patches: list[Floats], rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Return the mean and principal components, and the latents of some typical patches."""
    rows = np.stack(patches).reshape(len(patches), -1)
    mean = rows.mean(0)
    axes = np.linalg.svd(rows - mean, full_matrices=False).Vh[:_COMPONENTS]
    likeness = rows @ mean / np.linalg.norm(rows, axis=1)
    typical = rng.choice(np.flatnonzero(likeness >= np.median(likeness)), _LATENTS)
    latents = np.column_stack([np.ones(_LATENTS), (rows[typical] - mean) @ axes.T])
    return np.vstack([mean, axes]).reshape(-1, *patches[0].shape), latents


def _kind(folder: Path, rng: np.random.Generator) -> dict[str, Any]:
    rim, face, counts, optics = [], [], [], []
    for picture in map(read_image, images_in(folder)):
        found = find_outline(picture.pixels)
        if found is None or len(found.spine_heights) < 12:
            continue
        x, y = found.centre
        window = Window(x, y, found.body.diameter * _SIDE / PATCH_SCALE, _SIDE)
        pixels = to_pixels(isolate(picture, found, window))
        outline = Outline(window.from_image(found.points))
        optics.append(Optics.of(pixels, outline.body))
        rim += _rim_patches(pixels, outline, optics[-1])
        face += _face_patches(pixels, outline.body)
        counts.append((outline.spine_heights > 0.015 * PATCH_SCALE).sum())
    names = ("rim_basis", "rim_latents", "face_basis", "face_latents")
    models = dict(zip(names, (*_linear_model(rim, rng), *_linear_model(face, rng)), strict=True))
    return models | {
        "counts": rng.choice(counts, _COUNTS),
        "blur": np.median([one.blur for one in optics]),
        "contrast": np.median([one.contrast for one in optics]),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("taxa", type=Path, nargs="+")
    options = parser.parse_args()
    kinds = [_kind(folder, np.random.default_rng(0)) for folder in options.taxa]
    arrays = {name: np.stack([kind[name] for kind in kinds]) for name in kinds[0]}
    save_arrays(arrays, options.output, np.float16)

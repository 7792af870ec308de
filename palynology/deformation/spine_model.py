"""The learned appearance of spines, and the measurements that adapt them to a grain.

Each kind of spine is one echinate taxon's. It has a linear model of patches around its rim spines,
another of those on its face, and the latents of real spines. `recipes.learn_spines` fits them.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from palynology.core.picture import Floats, Pixels
from palynology.deformation.warps import places_of, sampled_at
from palynology.morphometry.outline import Outline
from palynology.nn.tensors import read_record

WEIGHTS = Path(__file__).parents[1] / "weights" / "spines.safetensors"
PATCH_SCALE = 200  # Patch pixels per grain diameter.
RIM_SHAPE, RIM_FOOT = (48, 36), 16  # A rim patch's rows run outwards; the wall is at this row.
RIM_HEIGHT = 0.07  # The height of the spine in a rim patch, in diameters.
FACE_SIDE = 28
WALL_SHARE = 0.7  # How much of the wall's stain a spine has.
_PEDESTAL = 30  # Added before taking logarithms, so that dark fields work too.
_LOG_LEVELS = np.log(np.arange(256, dtype=np.float32) + _PEDESTAL)


@dataclass(frozen=True, eq=False)
class SpineModel:
    """Every array's first axis is the kind. A patch is its latent times the basis."""

    rim_basis: Floats  # components × 2 × RIM_SHAPE: the silhouette, and the relief in log levels
    rim_latents: Floats  # spines × components
    face_basis: Floats  # components × FACE_SIDE × FACE_SIDE: the relief
    face_latents: Floats
    counts: Floats  # The number of rim spines of some real grains.
    blur: Floats  # The median `Optics.blur` of the real grains.
    contrast: Floats  # Their median `Optics.contrast`.


@cache
def bundled_spines() -> SpineModel:
    return read_record(SpineModel, WEIGHTS)


def log_levels(pixels: Pixels) -> Floats:
    """Convert to log levels, in which stain and shading add up."""
    return np.asarray(cv2.LUT(pixels, _LOG_LEVELS), np.float32)


def from_log_levels(levels: Floats) -> Pixels:
    return np.asarray(cv2.subtract(cv2.exp(levels), (_PEDESTAL,) * 3, dtype=cv2.CV_8U), np.uint8)


def luminance(levels: Floats) -> Floats:
    return np.asarray(cv2.transform(levels, np.full((1, 3), 1 / 3, np.float32)), np.float32)


@dataclass(frozen=True, eq=False)
class Optics:
    """How a grain's wall is stained and focused."""

    ground: Floats  # RGB, in log levels.
    wall: Floats  # Likewise.
    contrast: float  # The SD of log luminance across the wall.
    blur: float  # The sigma of the blur of its edges, in diameters.

    @classmethod
    def of(cls, pixels: Pixels, body: Outline) -> Optics:
        """Measure on a strip that runs along the outline, across the wall."""
        steps, centre = np.arange(-24, 9)[:, None], places_of(body.centre)
        places = centre + places_of(body.points - body.centre) * (1 + 2 * steps / PATCH_SCALE)
        strip = sampled_at(pixels, places)
        levels = cv2.GaussianBlur(log_levels(strip), (0, 0), 2.5, sigmaY=0.6)
        across = luminance(np.asarray(levels, np.float32))
        # An edge's gradient energy is inversely proportional to its blur.
        sharp, soft = (
            np.square(np.diff(one, axis=0)).mean() + 1e-9
            for one in (across, cv2.GaussianBlur(across, (1, 17), 0, sigmaY=3))
        )
        blur = 3 / np.sqrt(max((sharp / soft) ** 2 - 1, 0.5)) / PATCH_SCALE
        ground = np.median(log_levels(np.ascontiguousarray(pixels[[3, -4]])), axis=(0, 1))
        return cls(ground, levels[10:22].mean((0, 1)), float(across.std()), float(blur))

"""From a latent to the picture that a person sees: sharp, turned, and at a linear scale.

A latent without an image is drawn by the generator and upsampled. One that was projected carries
its image along its move in w. The part of the move that lies along the guides is a known warp,
which is applied exactly. For the rest, the generator draws both ends, and the image follows the
change in their outline, stain and spike.
"""

import math
import zlib
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import cv2
import numpy as np

from palynology.core.picture import Floats, Pixels
from palynology.core.scale import Scale
from palynology.deformation import blend
from palynology.deformation.posed_grain import PosedGrain
from palynology.deformation.spine_model import from_log_levels, log_levels
from palynology.deformation.warps import (
    Reshaping,
    pixel_places,
    places_of,
    sampled_at,
    smoothed,
    towards,
)
from palynology.morphometry import ruler
from palynology.morphometry.outline import Outline
from training.data.framing_law import Framing
from training.networks.generator import Generator
from training.networks.inference import draw
from training.networks.upsampler import upsampled
from vectors.anchors import Anchor, Weighted, mean_w
from vectors.spike_axis import SpikeAxis

LEAST_SIDE = 256  # Of a sample's picture, in px.
_TINY = 1e-4  # A smaller move in w, zoom or turn is rounding error.
_MAX_LOG_ZOOM, _MAX_LOBE = 2.5, 0.8
_HARMONICS = 8  # Of the change in outline. Higher ones are the generator's noise.
_STAIN_CELLS = 96


@dataclass(frozen=True, eq=False)
class Rendering:
    """A picture, with its pixel size in the framing's unit at the model's own magnification."""

    pixels: Pixels
    pixel_size: float
    frame: PosedGrain | None = None  # The generator's own picture, if it was used.
    photograph: bool = False


@dataclass(frozen=True, eq=False)
class Renderer:
    """``guides`` are those of size and lobes. ``sharpens`` is False for an imported generator."""

    generator: Generator
    framing: Framing
    guides: Floats | None
    sharpens: bool

    @cached_property
    def spike_axis(self) -> SpikeAxis:
        return SpikeAxis.of(self.generator)

    def render(self, w: Floats, anchor: Anchor | None) -> Rendering:
        """Draw a num_ws × w_dim latent at the scale and in the pose of its anchor."""
        anchor, spike = anchor or Anchor(w), self.spike_axis.amount(w)
        seed = zlib.crc32(np.packbits(anchor.w[0] > np.median(anchor.w[0])).tobytes())
        carried = self._carried(self.spike_axis.removed(w), anchor, spike, seed)
        return carried or self._drawn(w, anchor, spike, seed)

    def merged(self, shown: Weighted) -> Anchor:
        """Return one anchor for an average of anchors, with their mean shape and size.

        Two images are blended. Of more, the one nearest to the mean gives the detail.
        """
        anchors, weights = map(list, zip(*shown, strict=True))
        if len(anchors) == 1:
            return shown[0][0]
        w, turn = mean_w(anchors, weights), blend.mean_turn([one.turn for one in anchors], weights)
        if not any(anchor.grain for anchor in anchors):
            return Anchor(w, turn)
        anchors = [self.with_pixels(anchor) for anchor in anchors]
        grains = [anchor.grain for anchor in anchors if anchor.grain]
        if len(grains) < len(anchors):
            return Anchor(w, turn)
        sizes = [
            (anchor.pixel_size, anchor.side, grain.outline.body.diameter)
            for anchor, grain in zip(anchors, grains, strict=True)
        ]
        pixel_size, side, diameter = np.exp(weights @ np.log(np.array(sizes, float))).tolist()
        radii = blend.mean_radii(grains, weights, diameter)
        if len(grains) == 2:
            pixels = blend.blended(grains, weights[1], radii, turn, round(side))
        else:
            nearest = np.argmin([np.square(anchor.w - w).sum() for anchor in anchors])
            pixels = blend.fitted(grains[nearest], radii, turn, round(side))
        photograph = any(anchor.photograph for anchor in anchors)
        return Anchor(w, turn, pixel_size, len(pixels), pixels, photograph)

    def split(self, w: Floats, anchor: Anchor) -> tuple[Floats, Floats | None]:
        """Return the amount of each guide in the move to ``w``, and any rest besides spike."""
        move, amounts = self.spike_axis.removed(w - anchor.w), np.zeros(9)
        if self.guides is not None:
            amounts = self._guide_reader @ move.ravel()
            move = move - np.tensordot(amounts, self._plain_guides, 1)
        return amounts, move if np.abs(move).max() > _TINY else None

    @lru_cache(16)  # noqa: B019  (A slider moves one anchor again and again.)
    def with_pixels(self, anchor: Anchor) -> Anchor:
        """Return an anchor that carries its own picture, also if it is a sample's."""
        if anchor.pixels is not None:
            return anchor
        drawn = self.render(anchor.w, anchor)
        return Anchor(anchor.w, anchor.turn, drawn.pixel_size, len(drawn.pixels), drawn.pixels)

    def _drawn(self, w: Floats, anchor: Anchor, spike: float, seed: int) -> Rendering:
        """Draw from w alone."""
        pixels, outline = self._frame((self.spike_axis.removed(w) if spike else w).tobytes())
        frame, own_size = (
            PosedGrain(pixels, outline) if outline else None,
            self._pixel_size(outline),
        )
        while self.sharpens and len(pixels) < LEAST_SIDE:
            pixels = upsampled(pixels, seed)
        enlargement = len(pixels) / self.framing.resolution
        if outline is None:
            return Rendering(pixels, own_size / enlargement)
        pixel_size = anchor.pixel_size
        if pixel_size is None:
            _, unedited = self._frame(anchor.w.tobytes())
            pixel_size = self._pixel_size(unedited or outline) / enlargement
        zoom = _bounded(own_size / enlargement / pixel_size)
        side = anchor.side or len(pixels)
        grain = PosedGrain(pixels, Outline(outline.points * enlargement)).with_spike(spike, seed)
        if max(abs(math.log(zoom)), abs(anchor.turn)) > _TINY or side != len(pixels):
            pixels = grain.warped(zoom, anchor.turn, least_side=side, spike_change=spike)
        else:
            pixels = grain.pixels
        return Rendering(pixels, own_size / enlargement / zoom, frame)

    def _carried(self, w: Floats, anchor: Anchor, spike: float, seed: int) -> Rendering | None:
        """Move the anchor's image to ``w``. Return None if it has none, or ``w`` draws no grain."""
        if anchor.pixels is None or anchor.pixel_size is None:
            return None
        if not spike and np.abs(w - anchor.w).max() < _TINY:
            return Rendering(anchor.pixels, anchor.pixel_size, None, anchor.photograph)
        if (grain := anchor.grain) is None:
            return None
        (amounts, move), swell, frame = self.split(w, anchor), None, None
        size, lobes = amounts[0], amounts[1:].clip(-_MAX_LOBE, _MAX_LOBE).view(complex)
        if move is not None:
            ends = [
                self._frame(end.astype(np.float32).tobytes()) for end in (anchor.w, anchor.w + move)
            ]
            if not (ends[0][1] and ends[1][1]):
                return None
            before, frame = (PosedGrain(pixels, outline) for pixels, outline in ends if outline)
            growth = math.log(frame.outline.body.diameter / before.outline.body.diameter)
            swell = smoothed(frame.radii - before.radii, _HARMONICS) - growth
            grain, size = _restained(grain, before, frame), size + growth
            spike += frame.spike - before.spike
        grain = grain.with_spike(spike, seed)
        pixels, zoom = (
            grain.pixels,
            _bounded(math.exp(np.clip(self.framing.scale.power * size, -9, 9))),
        )
        if swell is not None or max(abs(size), np.abs(lobes).max()) > _TINY:
            pixels = grain.warped(zoom, None, swell, Reshaping(lobes), anchor.side, spike)
        return Rendering(pixels, anchor.pixel_size, frame, anchor.photograph)

    @cached_property
    def _plain_guides(self) -> Floats:
        """The guides without their chance part along the spike axis."""
        assert self.guides is not None
        return np.stack([self.spike_axis.removed(guide) for guide in self.guides]).astype(float)

    @cached_property
    def _guide_reader(self) -> Floats:
        """The matrix that gives the least-squares amount of each guide in a flattened move."""
        return np.linalg.pinv(self._plain_guides.reshape(len(self._plain_guides), -1).T)

    @lru_cache(64)  # noqa: B019  (Edits draw the same anchor again and again.)
    def _frame(self, w: bytes) -> tuple[Pixels, Outline | None]:
        shape = self.generator.shape
        (pixels,) = draw(self.generator, np.frombuffer(w, np.float32).reshape(1, shape.num_ws, -1))
        return pixels, (ruler.outline_frame if shape.plain_ground else ruler.find_outline)(pixels)

    def _pixel_size(self, outline: Outline | None) -> float:
        """Return a frame's pixel size by the framing law, or a nominal one if it shows no grain."""
        law: Scale = self.framing.scale
        return law.per_pixel(outline.body.diameter if outline else self.framing.largest_px)


def _bounded(zoom: float) -> float:
    return min(max(zoom, math.exp(-_MAX_LOG_ZOOM)), math.exp(_MAX_LOG_ZOOM))


def _restained(grain: PosedGrain, before: PosedGrain, after: PosedGrain) -> PosedGrain:
    """Add the coarse change in colour between two drawings, each warped to the grain's outline."""
    side = len(grain.pixels)
    offsets = pixel_places(_STAIN_CELLS) * side / _STAIN_CELLS - places_of(
        grain.outline.body.centre
    )
    offsets = offsets * np.exp(-1j * grain.turn)
    old, new = (
        sampled_at(
            log_levels(one.pixels),
            places_of(one.outline.body.centre)
            + offsets * np.exp(towards(smoothed(one.radii - grain.radii, 16), offsets)),
            smooth=True,
        )
        for one in (before, after)
    )
    sigma = 0.025 * grain.outline.diameter * _STAIN_CELLS / side
    change = cv2.resize(
        cv2.GaussianBlur(new - old, (0, 0), sigma), (side, side), interpolation=cv2.INTER_CUBIC
    )
    return replace(grain, pixels=from_log_levels(log_levels(grain.pixels) + change))

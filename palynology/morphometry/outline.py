"""A grain's outline as geometry, and its division into a body and spines."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from palynology.core.picture import Floats

_POINTS = 512
_MIN_SIGMA, _SHAPE_HARMONICS = 2.5, 4  # Smoothing: sigma in points, and the harmonics it spares.
# Lengths as fractions of the diameter, which makes every shape trait independent of size.
_MIN_NOTCH_DEPTH = 0.003
_WIDEST_SPINE = 0.36
_LOWEST_SPINE = 0.004
_MAX_BLUR = 0.008
_CORNER_RATIO = 9  # A bump this many times its notches' depth is a corner.


@dataclass(frozen=True, eq=False)
class Outline:
    """A closed curve of evenly spaced ``(x, y)`` points, anticlockwise if y points up."""

    points: Floats
    crispness: Floats | None = None  # Edge sharpness per point, 0 to 1, if the U-Net drew it.
    flag: str | None = None  # Why this is not one whole grain: flags.CUT or flags.SEVERAL.

    @classmethod
    def through(cls, points: Floats) -> Outline:
        """Resample the closed polygon through N × 2 ``points`` to 512 evenly spaced points."""
        ring = np.vstack([points, points[:1]])
        if signed_area(ring) < 0:
            ring = ring[::-1]
        along = np.concatenate([[0], np.hypot(*np.diff(ring, axis=0).T).cumsum()])
        even = np.linspace(0, along[-1], _POINTS, endpoint=False)
        return cls(np.column_stack([np.interp(even, along, axis) for axis in ring.T]))

    @cached_property
    def area(self) -> float:
        return signed_area(self.points)

    @cached_property
    def perimeter(self) -> float:
        return float(np.hypot(*(self.points - np.roll(self.points, 1, axis=0)).T).sum())

    @property
    def diameter(self) -> float:
        """The diameter of the circle with the same area."""
        return float(2 * np.sqrt(self.area / np.pi))

    @cached_property
    def centre(self) -> Floats:
        return shapely.get_coordinates(shapely.Polygon(self.points).centroid)[0]

    @property
    def reach(self) -> float:
        """The distance from the centre to the farthest point."""
        return float(np.hypot(*(self.points - self.centre).T).max())

    @property
    def calipers(self) -> tuple[float, float]:
        """The maximum and minimum Feret diameters."""
        angles = np.radians(np.arange(0, 180, 0.5))
        spans = np.ptp(np.array([np.cos(angles), np.sin(angles)]).T @ self.points.T, axis=1)
        return float(spans.max()), float(spans.min())

    @property
    def solidity(self) -> float:
        return min(1.0, self.area / float(shapely.LinearRing(self.points).convex_hull.area))

    def lobes(self, most: int) -> NDArray[np.complexfloating]:
        """Return a + ib for k = 2 to ``most``, where log radius = Σ a cos kθ + b sin kθ."""
        places = (self.points - self.centre) @ [1, 1j]
        even = np.linspace(0, 2 * np.pi, _POINTS, endpoint=False)
        radii = np.interp(even, np.angle(places), np.abs(places), period=2 * np.pi)
        return 2 * np.fft.ifft(np.log(radii))[2 : most + 1]

    @property
    def body(self) -> Outline:
        """The outline with its spines cut off at their bases."""
        return self._decomposition[0]

    @property
    def spine_heights(self) -> Floats:
        return self._decomposition[1]

    @property
    def spine_indices(self) -> list[np.ndarray]:
        """The point indices of each spine, from one side of its base to the other."""
        return self._decomposition[2]

    @cached_property
    def _decomposition(self) -> tuple[Outline, Floats, list[np.ndarray]]:
        """The body, spine heights and spine indices. A spine is a narrow bump between two notches.

        Requiring both excludes a triangular grain's corners (no notch) and a furrow's rim (one).
        """
        size, depth = self.diameter, self._notch_depths()
        deepest = depth == _rolling_max(depth, 2)
        ripple = depth < 0.2 * _rolling_max(depth, 20)  # On the flank of a spine.
        notches = np.flatnonzero(deepest & ~ripple & (depth > _MIN_NOTCH_DEPTH * size))
        body, heights, stretches = self.points.copy(), [], []
        shifts = np.minimum(_MAX_BLUR * size, depth[notches] / 6)
        body[notches] = self._sharpened(notches, shifts)
        for start, end in zip(notches, np.r_[notches[1:], notches[:1] + _POINTS], strict=True):
            stretch = np.arange(start, end + 1) % _POINTS
            first, chord = body[stretch[0]], body[stretch[-1]] - body[stretch[0]]
            width = float(np.hypot(*chord))
            if not 0 < width < _WIDEST_SPINE * size or len(stretch) > _POINTS // 4:
                continue
            outward = np.array([chord[1], -chord[0]]) / width
            bulge = width**2 / (4 * size)  # How far a round body would rise over this chord.
            height = float(((body[stretch] - first) @ outward).max()) - bulge
            if _LOWEST_SPINE * size < height < _CORNER_RATIO * depth[stretch[[0, -1]]].min():
                heights.append(height)
                stretches.append(stretch)
                t = np.linspace(0, 1, len(stretch))[:, None]
                body[stretch] = first + t * chord + 4 * t * (1 - t) * bulge * outward
        # Notches lie at uneven heights, so a spinier outline has its body smoothed more.
        spiny_share = float((body != self.points).any(axis=1).mean())
        return Outline.through(body)._smoothed(22 * spiny_share**2), np.array(heights), stretches

    def _sharpened(self, feet: np.ndarray, limits: Floats) -> Floats:
        """Move each notch to where its two flanks would meet without blur, within ``limits``."""
        step = max(1, round(0.012 * self.diameter / self.perimeter * _POINTS))
        far_a, a, here, b, far_b = (self.points[(feet + k * step) % _POINTS] for k in range(-2, 3))
        into_a, into_b = a - far_a, b - far_b
        turn = _cross(into_a, into_b)
        along = _cross(b - a, into_b) / np.where(np.abs(turn) > 1e-12, turn, np.inf)
        shift = a + along[:, None] * into_a - here
        inward = _cross(b - a, shift) > 0
        share = np.minimum(1, limits / (np.hypot(*shift.T) + 1e-12)) * inward
        return here + shift * share[:, None]

    def _smoothed(self, sigma_points: float) -> Outline:
        """Low-pass filter the outline, keeping its area and, nearly, its lowest harmonics."""
        harmonics = np.abs(np.fft.fftfreq(_POINTS, 1 / _POINTS))[:, None]
        blur = _MIN_SIGMA * harmonics + sigma_points * (harmonics - _SHAPE_HARMONICS).clip(0)
        gains = np.exp(-((2 * np.pi * blur / _POINTS) ** 2) / 2)
        smooth = Outline.through(np.fft.ifft(np.fft.fft(self.points, axis=0) * gains, axis=0).real)
        offsets = (smooth.points - self.centre) * self.diameter / smooth.diameter
        return Outline(self.centre + offsets)

    def _notch_depths(self) -> Floats:
        """Return each point's depth inside the morphological closing by a grain-sized disc."""
        size = self.diameter
        shape = shapely.Polygon(self.points).simplify(size / 2000)
        closed = shape.buffer(size / 2, quad_segs=24).buffer(-size / 2, quad_segs=24)
        return shapely.distance(shapely.points(self.points), closed.boundary)


def _rolling_max(ring: Floats, reach: int) -> Floats:
    return np.asarray(sliding_window_view(np.pad(ring, reach, "wrap"), 2 * reach + 1).max(1))


def _cross(a: Floats, b: Floats) -> Floats:
    return a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]


def signed_area(points: Floats) -> float:
    x, y = (points - points[0]).T  # From the first point, the closing edge adds nothing.
    return float(x[:-1] @ y[1:] - y[:-1] @ x[1:]) / 2

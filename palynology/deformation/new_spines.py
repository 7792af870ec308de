"""Drawing learned spines on a grain: around its rim, and on the face that is turned to the lens."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from palynology.core.masks import ramp
from palynology.core.picture import Floats, Pixels
from palynology.deformation import spine_model
from palynology.deformation.spine_model import FACE_SIDE, PATCH_SCALE, RIM_FOOT, RIM_HEIGHT, Optics
from palynology.deformation.warps import (
    Places,
    log_radii,
    pixel_places,
    places_of,
    sampled_at,
    smoothed,
    towards,
)
from palynology.morphometry.outline import Outline

_COUNTS = (19, 25)  # With fewer the ruler sees no echinate grain, and with more no single spines.
_HIDDEN_HEIGHT = 0.008  # In diameters: blur hides this much of every spine from the ruler.
_YOUNG_WIDTH, _YOUNG_RELIEF = 0.35, 0.3  # Of a very low spine, as shares of a full-grown one's.
_RIM_RELIEF, _FACE_RELIEF = 1.4, 0.6  # Contrasts, chosen by the likeness to real spiny grains.
_CUSHION = 0.15  # The wall rises by this share of a full-grown spine's height.
_HEIGHT_SD = 0.18  # Of log height. The ruler's noise makes real spines seem to vary more.
_LEAST_DENSITY = 0.16  # In log levels: a spine on a clear grain must still show.
_MATURE = (0.4, 1.0)  # Between these amounts, every second spine and those on the face come in.


def with_new_spines(pixels: Pixels, body: Outline, spike: float, seed: int) -> Pixels:
    """Add spines whose heights on the rim sum to about ``spike`` diameters.

    ``seed`` sets their kind, number and places, so that the same spines grow as ``spike`` rises.
    """
    model, optics, rng = (
        spine_model.bundled_spines(),
        Optics.of(pixels, body),
        np.random.default_rng(seed),
    )
    mismatch = np.abs(np.log(model.blur / optics.blur))
    kind = int(np.argmin(mismatch + rng.uniform(0, 0.6, len(mismatch))))
    count = int(np.clip(rng.choice(model.counts[kind]), *_COUNTS))
    feet, normals = _on_rim(body, count, rng)
    maturity = float(ramp(np.array(spike), *_MATURE))
    shares = rng.lognormal(0, _HEIGHT_SD, count)
    shares[1::2] *= maturity
    heights = shares / shares.sum() * spike + _HIDDEN_HEIGHT * (shares * spike * 10).clip(max=1)
    if maturity:
        cushions = maturity * _CUSHION * heights * body.diameter
        pixels = _with_cushions(pixels, body, feet, cushions, 0.4 * body.perimeter / count)
    zoom, tall = body.diameter / PATCH_SCALE, float(heights[::2].mean()) / RIM_HEIGHT
    wide = min(1.15, _YOUNG_WIDTH + (1 - _YOUNG_WIDTH) * tall)
    layers = np.zeros((*pixels.shape[:2], 2), np.float32)  # Silhouette and relief.

    def patches(basis: Floats, latents: Floats, count: int) -> Floats:
        return np.tensordot(rng.choice(latents[kind], count), basis[kind], 1)

    rim = patches(model.rim_basis, model.rim_latents, count)
    rim[:, 1] *= _YOUNG_RELIEF + (_RIM_RELIEF - _YOUNG_RELIEF) * maturity
    for patch, foot, normal, height in zip(rim, feet, normals, heights, strict=True):
        along, across = normal * zoom * height / RIM_HEIGHT, normal * zoom * wide * -1j
        _stamp(layers, np.moveaxis(patch, 0, 2), RIM_FOOT, foot, across, along)

    spots, radii = _on_face(count, rng), np.exp(smoothed(log_radii(body), 12))
    face = patches(model.face_basis, model.face_latents, len(spots))
    places = places_of(body.centre) + spots * towards(radii, spots)
    for patch, spot, place in zip(face, spots, places, strict=True):
        outward = spot / abs(spot) * zoom * wide
        along = outward * (1 - abs(spot) ** 2) ** 0.25  # Foreshortened towards the rim.
        relief = np.dstack([np.zeros_like(patch), patch * maturity * _FACE_RELIEF])
        _stamp(layers, relief, FACE_SIDE / 2, place, outward * -1j, along)

    blur = (
        math.sqrt(max(0, optics.blur**2 - float(model.blur[kind] * min(1, tall)) ** 2))
        * body.diameter
    )
    silhouette, relief = cv2.split(cv2.GaussianBlur(layers, (0, 0), max(0.3, blur)))
    gain = float(np.clip((optics.contrast / model.contrast[kind]) ** 0.5, 0.8, 1.3))
    sign = 1 if optics.ground.mean() > math.log(70) else -1  # In a dark field, edges shine.
    stain = spine_model.WALL_SHARE * (optics.wall - optics.ground)
    stain += optics.ground - sign * max(0, _LEAST_DENSITY + sign * float(stain.mean()))
    levels = spine_model.log_levels(pixels)
    levels += silhouette.clip(0, 1)[..., None] * (stain.astype(np.float32) - levels)
    return spine_model.from_log_levels(levels + (sign * gain * relief)[..., None])


def _with_cushions(
    pixels: Pixels, body: Outline, feet: Places, heights: Floats, reach: float
) -> Pixels:
    """Push the wall out by ``heights`` at the ``feet``, tapering over ``reach`` px each way."""
    centre, angles = places_of(body.centre), np.arange(1024) * math.tau / 1024
    radii = towards(np.exp(log_radii(body)), np.exp(1j * angles))
    gaps = np.abs(centre + radii * np.exp(1j * angles) - feet[:, None])
    pushes = (heights[:, None] * (1 - gaps / reach).clip(0)).max(0)
    places = pixel_places(len(pixels))
    offsets = places - np.complex64(centre)
    distance = np.abs(offsets)
    wall = (distance > 0.8 * radii.min()) & (distance < 1.2 * radii.max())
    offsets, distance = offsets[wall], distance[wall]
    depth = ramp(distance / towards(radii, offsets), 0.8, 0.98)
    places[wall] -= offsets / distance * towards(pushes, offsets) * depth
    return sampled_at(pixels, places)


def _on_rim(body: Outline, count: int, rng: Generator) -> tuple[Places, Places]:
    """Return unevenly spaced places on an outline, and a direction near the normal at each."""
    ring = places_of(body.points)
    shares = (np.arange(count) + rng.normal(0, 0.13, count)) / count + rng.random()
    rows = (shares * len(ring)).astype(int)
    chords = ring.take(rows + 10, mode="wrap") - ring.take(rows - 10, mode="wrap")
    tilts = np.exp(1j * rng.normal(0, 0.1, count))
    return ring.take(rows, mode="wrap"), chords / np.abs(chords) * -1j * tilts


def _on_face(rim_count: int, rng: Generator) -> Places:
    """Return places in the unit disc: a jittered Fibonacci lattice on a sphere, seen from above."""
    count = round(1.3 * rim_count**2 / math.pi)
    depth, angle = np.linspace(-1, 1, count), np.arange(count) * math.pi * (3 - math.sqrt(5))
    ring = np.sqrt(1 - depth**2)
    points = np.column_stack([ring * np.cos(angle), ring * np.sin(angle), depth])
    points += rng.normal(0, 0.6 / rim_count, points.shape)
    points = points @ np.linalg.qr(rng.normal(size=(3, 3))).Q
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return places_of(points[points[:, 2] > 0.35, :2])


def _stamp(
    layers: Floats, patch: Floats, row: float, place: complex, across: complex, along: complex
) -> None:
    """Add a patch with the middle of its ``row`` at ``place``, in place.

    ``across`` and ``along`` are the steps in the image for one column and for one row.
    """
    if (step := abs(along)) < 0.01:
        return
    if step < 0.6:  # Warping alone would alias.
        patch = cv2.GaussianBlur(patch, (0, 0), 0.4 / abs(across), sigmaY=min(6, 0.4 / step))
    origin = place - across * patch.shape[1] / 2 - along * row
    corners = origin + np.add.outer([0, along * patch.shape[0]], [0, across * patch.shape[1]])
    extent = np.array([corners.real.ravel(), corners.imag.ravel()]).clip(0, len(layers))
    (left, top), (right, bottom) = extent.min(1).astype(int), np.ceil(extent.max(1)).astype(int)
    if left < right and top < bottom:
        shift = origin + (across + along) / 2 - complex(left + 0.5, top + 0.5)
        matrix = np.array([across, along, shift])
        size = right - left, bottom - top
        moved = cv2.warpAffine(
            np.ascontiguousarray(patch), np.array([matrix.real, matrix.imag]), size
        )
        layers[top:bottom, left:right] += moved

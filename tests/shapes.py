"""Drawn grains with known answers. They share no code with the outliner's training scenes."""

import numpy as np
from PIL import Image, ImageDraw

from palynology.core.picture import Picture
from palynology.io.labels import Annotation, Field

BRIGHT, STAIN = (222, 218, 226), (150, 60, 140)


def polar(radii, angles):
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])


def ellipse(stretch=1.0):
    """Like every shape here, its body has diameter 1."""
    angles = np.linspace(0, 2 * np.pi, 720, endpoint=False)
    return polar(0.5, angles) * [stretch**0.5, stretch**-0.5]


def polygon(sides):
    radius = np.sqrt(np.pi / 2 / (sides * np.sin(2 * np.pi / sides)))
    return polar(radius, np.arange(sides) * 2 * np.pi / sides)


def spiny(count=16, height=0.1, base=0.5):
    """A disc with triangular spines whose feet take up ``base`` of its rim."""
    angles = np.linspace(0, 2 * np.pi, count * 80, endpoint=False)
    off_axis = np.abs(angles * count / (2 * np.pi) % 1 - 0.5) * 2
    return polar(0.5 + height * (1 - off_axis / base).clip(0), angles)


def placed(shape, diameter, centre=(0, 0), turn=0.0):
    cos, sin = np.cos(turn), np.sin(turn)
    return shape @ [[cos, sin], [-sin, cos]] * diameter + centre


def paint(polygons, size, background=BRIGHT, colour=STAIN, noise=0.0):
    width, height = size
    fine = 8 if max(size) < 400 else 3
    canvas = Image.new("RGB", (width * fine, height * fine), background)
    for points in polygons:
        ImageDraw.Draw(canvas).polygon((points * fine).ravel().tolist(), colour)
    levels = np.asarray(canvas.reduce(fine)) + np.random.default_rng(0).normal(
        0, noise, (height, width, 3)
    )
    return Picture(levels.round().clip(0, 255).astype(np.uint8))


def draw(shape, diameter=120, turn=0.0, room=1.3, **look):
    side = int(2 * np.hypot(*shape.T).max() * diameter * room)
    return paint([placed(shape, diameter, (side / 2, side / 2), turn)], (side, side), **look)


def field(seed):
    """Five drawn grains, two of which touch, and their centres and diameters."""
    rng, levels = np.random.default_rng(seed), np.ones((420, 560, 3))
    grains = [(100, 110, 90), (184, 130, 80), (400, 100, 50), (130, 320, 70), (410, 300, 110)]
    for x, y, diameter in grains:
        pixels = draw(ellipse(1.1), diameter, rng.uniform(0, 3)).pixels
        top, left = y - pixels.shape[0] // 2, x - pixels.shape[1] // 2
        part = levels[top : top + pixels.shape[0], left : left + pixels.shape[1]]
        np.minimum(part, pixels / pixels[0, 0], out=part)
    light = np.linspace(190, 220, 560)[:, None] * levels + rng.normal(0, 1.5, levels.shape)
    return light.clip(0, 255).astype(np.uint8), grains


TAXA = {"=Rotunda": (ellipse(1.1), STAIN), "Trigona <b>": (polygon(3), (190, 130, 40))}


def labelled_field(path, seed, shift=0):
    """Six grains of one of the taxa, scattered by the seed."""
    rng, taxon = np.random.default_rng(seed), list(TAXA)[seed % 2]
    cells = np.array(np.divmod(rng.choice(20, 6, replace=False), 4)).T
    centres = 50 + 80 * cells + rng.uniform(-14, 14, (6, 2)) + shift
    grains = [placed(TAXA[taxon][0], rng.uniform(30, 38), at, rng.uniform(0, 7)) for at in centres]
    paint(grains, (430, 350), colour=TAXA[taxon][1], noise=2).save(path)
    annotations = [
        Annotation((*one.min(0).tolist(), *one.max(0).tolist()), taxon) for one in grains
    ]
    return Field(path, 430, 350, tuple(annotations))

"""Training scenes for the outliner: procedural and real grains with known masks.

Procedural shapes teach exact edges and thin spines. Real grains teach what walls and halos look
like, and get procedural spines too, so that the network does not tie spines to procedural grains.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from palynology.core.picture import Floats, Pixels, to_pixels
from palynology.morphometry.outline import Outline
from palynology.morphometry.unet import VIEW, normalise

SIDE = 240  # Scenes are drawn larger than the network's view, and reduced.


@dataclass(frozen=True)
class Labelled:
    """A real crop with a model-labelled outline."""

    pixels: Pixels
    outline: Outline
    spiny: bool


def blur(image: Floats, sigma: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma), np.float32)


def resize(image: np.ndarray, side: int, method: int = cv2.INTER_CUBIC) -> Floats:
    return np.asarray(cv2.resize(image, (side, side), interpolation=method), np.float32)


def fill(*polygons: Floats) -> Floats:
    """Rasterise polygons with anti-aliasing, at 4× as OpenCV fills every pixel an edge touches."""
    canvas = np.zeros((SIDE * 4, SIDE * 4), np.uint8)
    for polygon in polygons:
        cv2.fillPoly(canvas, [((polygon * 4 - 0.5) * 16).round().astype(np.int32)], 255, shift=4)
    return resize(canvas, SIDE, cv2.INTER_AREA) / 255


def clouds(rng: Generator, cells: int | np.integer) -> Floats:
    """Return smooth noise, SIDE × SIDE × 1, upsampled from a cells × cells grid."""
    return resize(rng.standard_normal((cells, cells), np.float32), SIDE)[..., None]


def mix(below: Floats, above: Floats, mask: Floats) -> Floats:
    return (below + (above - below) * mask[..., None]).astype(np.float32)


def colour(rng: Generator, low: float = 0, high: float = 255) -> Floats:
    tint = rng.normal(0, rng.choice([0, 12, 50]), 3)
    return (rng.uniform(low, high) + tint).clip(0, 255).astype(np.float32)


def body_shape(rng: Generator) -> Outline:
    """Return a random ellipse, polygon with sharp or blunt corners, or lobed or furrowed disc."""
    angle = np.linspace(0, 2 * np.pi, 360, endpoint=False)
    lobes, kind = rng.choice([3, 3, 3, 4, 5, 6]), rng.random()
    sector = angle % (2 * np.pi / lobes) - np.pi / lobes
    radius = np.ones_like(angle)
    if kind < 0.22:
        radius = np.cos(sector) ** -min(1.0, rng.uniform(0.3, 1.5))
    elif kind < 0.4:
        radius += rng.uniform(0.05, 1) / lobes * np.cos(lobes * angle)
    elif kind < 0.48:
        radius -= rng.uniform(-0.1, 0.25) * np.exp(-((sector / rng.uniform(0.06, 0.2)) ** 2))
    if rng.random() < 0.4:
        radius *= 1 + sum(
            rng.normal(0, 0.05 / k) * np.cos(k * angle + rng.uniform(0, 7)) for k in range(2, 8)
        )
    stretch = rng.choice([1, rng.uniform(1, 1.3), rng.uniform(1, 2.6)])
    turn = angle + rng.uniform(0, 7)
    ellipse = np.column_stack([np.cos(turn) * stretch, np.sin(turn)])
    return Outline.through(ellipse * radius[:, None])


def spines(rng: Generator, body: Outline, regular: bool) -> list[Floats]:
    """Return the polygons of random conical spines around the body."""
    count = int(np.exp(rng.uniform(np.log(8), np.log(60))))
    size, points = body.diameter, body.points
    gap = body.perimeter / count
    height = min(size * np.exp(rng.uniform(np.log(0.025), np.log(0.22))), 1.6 * gap)
    half = min(gap * 0.55, max(size * 0.011, height * rng.uniform(0.15, 0.9)))
    jitter, taper = 0 if regular else rng.uniform(0.05, 0.3), rng.choice([1, rng.uniform(0.6, 1.8)])
    along, cones = np.linspace(-1, 1, 11), []
    for place in np.arange(count) + rng.random() + rng.normal(0, jitter, count):
        index = int(place / count * len(points))
        tangent = points[(index + 6) % len(points)] - points[(index - 6) % len(points)]
        tangent /= np.hypot(*tangent)
        outward = np.array([tangent[1], -tangent[0]]) + tangent * rng.normal(0, jitter / 2)
        rise = (1 - np.abs(along)) ** taper * height * (1 - jitter * rng.uniform(0, 2))
        rise -= (along * half) ** 2 / size + 0.3
        foot = points[index % len(points)]
        cone = foot + np.outer(along * half, tangent) + np.outer(rise, outward)
        cones.append(np.vstack([cone, foot - outward * size * 0.03]))
    return cones


def paint_spines(rng: Generator, image: Floats, body: Floats, cones: Floats) -> Floats:
    """Paint spines, mostly glassy like real ones: faint wall colour, bright core, dark flanks."""
    wall = body * (blur(body, rng.uniform(2, 8)) < 0.9)
    stain = (image * wall[..., None]).sum((0, 1)) / (wall.sum() + 1e-3)
    outside, glassy = cones * (1 - body), rng.random() < 0.7
    opacity = rng.uniform(0.1, 0.8) if glassy else rng.uniform(0.7, 1)
    image = mix(image, stain, blur(outside, rng.uniform(0.4, 1.3)) * opacity)
    sigma = rng.uniform(0.7, 2)
    if glassy:
        fringe = blur(cones, sigma) - blur(cones, 2 * sigma)
        edge = 4 * blur(cones, 0.8 * sigma) * (1 - blur(cones, 0.8 * sigma))
        light = fringe * rng.choice([-1, -1, 1]) * rng.uniform(0.3, 1.3)
        light = light - edge * rng.uniform(0, 0.2)
        light *= (1 - blur(body, 2) * rng.uniform(0.5, 1)) * (1 + 0.25 * clouds(rng, 6)[..., 0])
        image = image * (1 + light[..., None])
    for x, y in rng.uniform(0, SIDE, (rng.choice([0, 60, 200]), 2)).astype(int):
        if body[y, x] > 0.99:  # Spines seen from above are spots.
            spot = (image[y, x] * 0.75).tolist()
            cv2.circle(image, (x, y), int(1 + sigma), spot, -1, cv2.LINE_AA)
    return image


def paint_drawn(rng: Generator, image: Floats, mask: Floats, plain: bool) -> Floats:
    """Paint a procedural grain in ``mask``: flat if ``plain``, else with a wall and interior."""
    background, paint = image.mean((0, 1)), colour(rng)
    while np.abs(paint - background).max() < 25:
        paint = colour(rng)
    if plain:
        return mix(image, paint + clouds(rng, rng.integers(8, 120)) * rng.choice([0, 0, 6]), mask)
    depth = cv2.distanceTransform((mask > 0.5).astype(np.uint8), cv2.DIST_L2, 5)
    opacity = rng.choice([rng.uniform(0, 0.3), rng.uniform(0.3, 1)])
    coarse = clouds(rng, 8) * rng.uniform(0, 12)
    fine = clouds(rng, rng.integers(20, 100)) * rng.uniform(0, 12)
    inner = background + (paint - background) * opacity + coarse + fine
    wall = np.exp(-((depth / rng.uniform(2, 12)) ** 2)) * (0.8 + 0.2 * clouds(rng, 7)[..., 0])
    if background.mean() > 60:
        image = image * (1 + blur(mask, rng.uniform(2, 7))[..., None] * rng.uniform(-0.05, 0.35))
    return mix(image, mix(inner, paint, wall), mask)


def placement(rng: Generator, shape: Outline, centre: Floats, reach: float, turn: bool) -> Floats:
    """Return a 2 × 3 affine map that scales, rotates and may mirror ``shape`` onto ``centre``."""
    angle = rng.uniform(0, 7) if turn else rng.integers(4) * np.pi / 2
    linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = linear * [rng.choice([-1, 1]), rng.uniform(0.9, 1.1)] * reach / shape.reach
    return np.column_stack([linear, centre - linear @ shape.centre])


def moved(shape: Outline, matrix: Floats) -> Outline:
    return Outline.through(shape.points @ matrix[:, :2].T + matrix[:, 2])


def warp(image: Floats, matrix: Floats, border: int = cv2.BORDER_REPLICATE) -> Floats:
    centred = matrix.copy()  # OpenCV puts pixel centres at whole coordinates.
    centred[:, 2] += matrix[:, :2].sum(1) / 2 - 0.5
    shrink = np.abs(np.linalg.det(matrix[:, :2])) ** -0.5
    image = blur(image, 0.4 * shrink) if shrink > 1.5 else image
    warped = cv2.warpAffine(image, centred, (SIDE, SIDE), flags=cv2.INTER_CUBIC, borderMode=border)
    return np.asarray(warped, np.float32)


def add_debris(rng: Generator, image: Floats, count: int | np.integer, size: float) -> Floats:
    for _ in range(count):
        scatter = rng.normal(0, size * rng.uniform(0.15, 1), (rng.integers(3, 9), 2))
        speck = np.zeros((SIDE, SIDE), np.float32)
        centre, radius = rng.uniform(0, SIDE, 2), int(size * rng.uniform(0.2, 1.3)) + 1
        if rng.random() < 0.5:
            cv2.circle(speck, centre.astype(int).tolist(), radius, 1, int(rng.choice([-1, -1, 2])))
        else:
            cv2.fillPoly(speck, [(centre + scatter).astype(np.int32)], 1)
        image = mix(image, colour(rng), blur(speck, rng.uniform(0.5, 3)) * rng.uniform(0.2, 1))
    return image


def add_neighbours(
    rng: Generator, image: Floats, grain: Floats, shape: Outline, mask: Floats
) -> Floats:
    """Paste copies of the grain that touch it or lie near it, as in a clump."""
    for _ in range(rng.integers(1, 5)):
        direction = rng.normal(size=2)
        direction /= np.hypot(*direction)
        matrix = placement(rng, shape, shape.centre, shape.reach * rng.uniform(0.6, 1.1), True)
        apart = ((shape.points - shape.centre) @ direction).max()
        apart -= ((moved(shape, matrix).points - shape.centre) @ direction).min()
        matrix[:, 2] += direction * apart * rng.choice([rng.uniform(0.88, 1), rng.uniform(1, 1.3)])
        image = mix(image, warp(grain, matrix), warp(mask, matrix, cv2.BORDER_CONSTANT).clip(0, 1))
    return image


def photograph(rng: Generator, image: Floats, fill_ratio: float) -> Floats:
    """Simulate defocus, low resolution, sensor noise and JPEG, and resize to VIEW × VIEW."""
    side = int(rng.choice([VIEW, VIEW, rng.uniform(60 if fill_ratio > 0.6 else 120, VIEW)]))
    if rng.random() < 0.25:
        image = blur(image, rng.uniform(0.5, 2) * fill_ratio)
    small = resize(image, side, cv2.INTER_AREA)
    small += rng.standard_normal(small.shape, np.float32) * rng.choice([0, 0, 1, 3, 6])
    pixels = to_pixels(small)
    if rng.random() < 0.3:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.uniform(50, 95))]
        _, jpeg = cv2.imencode(".jpg", pixels, quality)
        pixels = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
    return resize(pixels.astype(np.float32), VIEW)


def real_grain(
    rng: Generator, real: Labelled, centre: Floats, reach: float
) -> tuple[Floats, Floats, Outline, np.ndarray]:
    """Place a crop, as is or isolated; return image, background colour, outline and valid mask."""
    as_cropped = reach > 0.27 * SIDE and rng.random() < 0.6
    matrix = placement(rng, real.outline, centre, reach, turn=not as_cropped)
    pixels = real.pixels.astype(np.float32)
    image, shape = warp(pixels, matrix), moved(real.outline, matrix)
    extent = warp(np.ones(pixels.shape[:2], np.float32), matrix, cv2.BORDER_CONSTANT) > 0.5
    background = np.median(np.vstack([pixels[2], pixels[-3], pixels[:, 2], pixels[:, -3]]), axis=0)
    if as_cropped:
        return image, background, shape, extent
    mask = fill(shape.points)
    halo = (blur(mask, reach * rng.uniform(0.04, 0.12)) * 5).clip(0, 1)
    halo *= (blur(extent.astype(np.float32), reach * 0.04) * 2 - 1).clip(0, 1)
    return mix(background, image, np.maximum(mask, halo)), background, shape, np.ones_like(extent)


def restain(rng: Generator, image: Floats, background: Floats, mask: Floats) -> Floats:
    """Randomly change the stain, or convert to grey or to dark field, where only edges shine."""
    kind = rng.random()
    if kind < 0.14:
        grey, sigma = image.mean(2), rng.uniform(1, 2)
        edges = np.hypot(*np.gradient(blur(grey, sigma))) + np.abs(grey - blur(grey, 3)) / 4
        edges += blur(mask, 1.5) * (1 - blur(mask, 4)) * edges.max() * rng.uniform(0.1, 1.5)
        shine = (edges / (edges.max() + 1e-3)) ** rng.uniform(1, 1.6) * rng.uniform(120, 330)
        lit = blur(mask, 1) if rng.random() < 0.5 else (blur(mask, 4) * 2).clip(0, 1)
        shine *= lit * (1 + 0.2 * clouds(rng, 4)[..., 0])
        return np.dstack([shine + rng.choice([0, 0, 15])] * 3).astype(np.float32)
    if kind < 0.25:
        return np.dstack([image.mean(2)] * 3)
    if kind < 0.6:
        change = (image - background)[..., rng.permutation(3)] * rng.uniform(0.4, 1.3)
        return (background * rng.uniform(0.75, 1.15, 3) + change).astype(np.float32)
    return image


def scene(rng: Generator, reals: list[Labelled]) -> tuple[Floats, Floats, Floats]:
    """Return a random example: the network's input, the true mask and per-pixel loss weights."""
    kind, look = rng.random(), rng.random()
    if look < 0.65:
        fill_ratio = rng.uniform(0.8, 0.96)
    else:
        fill_ratio = np.exp(rng.uniform(np.log(0.07), 0.1) * rng.random() ** 0.7)
    reach, crowded = fill_ratio * SIDE / 2, fill_ratio > 0.35 and rng.random() < 0.3
    max_shift = max(5, (SIDE / 2 - reach) * (0.25 if crowded else 0.9))
    centre = SIDE / 2 + rng.uniform(-1, 1, 2) * max_shift
    plain, extent = 0.75 < kind < 0.93, np.ones((SIDE, SIDE), bool)
    background = colour(rng, 0, 25) if rng.random() < 0.2 else colour(rng, 100, 255)
    backdrop = background + clouds(rng, rng.integers(2, 6)) * rng.choice([0, 0, 3, 10])
    backdrop = add_debris(rng, backdrop, rng.choice([0, 0, 2, 6]), min(reach * 0.14, 11))
    weight = np.ones((SIDE, SIDE), np.float32)
    if kind >= 0.93:  # Nothing here, or nothing but noise and specks.
        mask = np.zeros((SIDE, SIDE), np.float32)
        noise = clouds(rng, rng.choice([2, 4, 16, 40, 120, SIDE]))
        image = background + noise * rng.choice([0, 2, 8, 40])
        image = add_debris(rng, image, rng.choice([0, 0, 8]), 2.5)
    else:
        real = reals[rng.integers(len(reals))] if kind < 0.55 else None
        spiny = rng.random() < 0.42 and not (real and real.spiny)
        reach *= 0.88 if spiny else 1
        if real:
            image, background, shape, extent = real_grain(rng, real, centre, reach)
        else:
            shape = body_shape(rng)
            shape = moved(shape, placement(rng, shape, centre, reach, True))
        body = fill(shape.points)
        cones = fill(*spines(rng, shape, plain and rng.random() < 0.7)) if spiny else body * 0
        mask = np.maximum(body, cones)
        solid = plain or (not real and rng.random() < 0.3)
        if not real:
            image = paint_drawn(rng, backdrop, mask if solid else body, plain)
        if spiny and not solid:
            image = paint_spines(rng, image, body, cones)
        grain, keep = image, blur(mask, 0.7)
        if real and rng.random() < 0.3:
            image = mix(add_debris(rng, image, 5, reach * 0.12), grain, keep)
        if crowded:
            image = mix(add_neighbours(rng, image, grain, shape, keep), grain, keep)
            extent |= rng.random() < 0.3 and not real
        if real or (not plain and background.mean() > 60):
            image = restain(rng, image, background, mask)
        if real and real.spiny:  # Its label rounds off the spines, so the rim counts for less.
            rim = blur(mask, reach * 0.05)
            weight = np.where((rim > 0.004) & (rim < 0.93), 0.4, weight)
        elif not real:
            weight *= 1.5
        if not real and fill_ratio > 0.4 and rng.random() < 0.5:
            low = shape.points.min(0) - reach * (0.2 * spiny + rng.uniform(0, 0.3, 2) ** 1.5 * 2)
            high = shape.points.max(0) + reach * (0.2 * spiny + rng.uniform(0, 0.3, 2) ** 1.5 * 2)
            extent = fill(np.array([low, [high[0], low[1]], high, [low[0], high[1]]])) > 0.5
    # The outliner's first, whole-image pass sees the image's edges.
    if extent.all() and (fill_ratio < 0.4 or not mask.any()):
        rows, columns = (int(rng.integers(5, SIDE // 4)), SIDE // 18)[:: rng.choice([-1, 1])]
        edged = np.pad(extent[rows:-rows, columns:-columns], [(rows, rows), (columns, columns)])
        extent = extent if mask[~edged].any() else edged
    if not extent.all() and rng.random() < 0.15:  # Crops often keep a white line along an edge.
        image = np.where((extent & ~np.roll(extent, 1, rng.integers(2)))[..., None], 255, image)
    inside = resize(extent.astype(np.float32), VIEW, cv2.INTER_AREA) > 0.5
    view = normalise(photograph(rng, image.astype(np.float32), fill_ratio), inside)
    return view, resize(mask, VIEW, cv2.INTER_AREA), resize(weight, VIEW, cv2.INTER_AREA) * inside

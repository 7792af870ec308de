"""Projection of pictures: framing each grain, fitting a latent, and evaluating the fit."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from palynology.core.picture import Floats, Picture
from palynology.morphometry import ruler
from palynology.nn.tensors import map_per_core, to_tensor
from projector.appearance import mismatch
from projector.projection import psnr
from studio.grains.latent import Latent
from studio.grains.results import Projection
from studio.model.folder import Model
from vectors.solvers import SIZE

_CANDIDATE_TAXA = 2  # The encoder makes one estimate for each.
_GPU_BATCH = 32
_DIAMETER_TOLERANCE = 0.02  # Relative.


def batch_size(model: Model) -> int:
    """Return the number of pictures that keeps the device busy."""
    return 2 * torch.get_num_threads() if model.device.type == "cpu" else _GPU_BATCH


def fit(model: Model, pictures: Sequence[Picture], steps: int) -> list[Projection | None]:
    size = 1 if model.device.type == "cpu" else _GPU_BATCH
    parts = [pictures[start : start + size] for start in range(0, len(pictures), size)]
    fitted = map_per_core(partial(_fit_batch, model, steps), parts, model.device)
    return [projection for part in fitted for projection in part]


def _fit_batch(model: Model, steps: int, pictures: Sequence[Picture]) -> list[Projection | None]:
    found = {
        index: (model.card.framing.frame(picture, outline), ruler.traits_of(outline, picture.scale))
        for index, picture in enumerate(pictures)
        if (outline := ruler.find_outline(picture.pixels))
    }
    projections: list[Projection | None] = [None] * len(pictures)
    if found:
        pixels = np.stack([frame.pixels for frame, _ in found.values()])
        frames = to_tensor(pixels).to(model.device)
        classes = model.likely_classes(pixels, _CANDIDATE_TAXA if steps else 1)
        likely = torch.tensor(classes, device=model.device)
        ws = model.projector.refine(frames, model.projector.guess(frames, likely), steps)
        for (index, (frame, traits)), w in zip(found.items(), ws.cpu().numpy(), strict=True):
            projection = _evaluate(model, w, frame, traits)
            projections[index] = _correct_size(projection) if steps else projection
    return projections


def _correct_size(fit: Projection) -> Projection:
    """Correct the diameter along the size guide, as optimisation misplaces soft or spiny rims."""
    model, guides = fit.latent.model, fit.latent.model.directions.guides
    best, step = fit, 1.0
    for _ in range(2):
        error = best.diameter_error
        if guides is None or error is None or best.poor or abs(error) < _DIAMETER_TOLERANCE:
            break
        w = best.latent.w - np.float32(step * math.log1p(error)) * guides[SIZE]
        tried = _evaluate(model, w, fit.target, fit.original)
        closer = not tried.poor and abs(tried.diameter_error or 0) < abs(error)
        accepted = closer and tried.mismatch < fit.mismatch + 0.06
        best, step = (tried, 1.0) if accepted else (best, 0.5)
    return best


def _evaluate(model: Model, w: Floats, frame: Picture, original: ruler.Traits) -> Projection:
    """Score `w` against the frame, and set its zoom so that both have the same magnification."""
    (pixels,) = model.draw(w[None])
    outline = ruler.find_outline(pixels)
    diameter_px = outline.body.diameter if outline else original.diameter / frame.scale.factor
    zoom = frame.scale.factor / model.card.framing.scale.per_pixel(diameter_px)
    latent = Latent(w, model, "reconstructed", frame.scale.unit, math.log(zoom))
    rebuilt = ruler.traits_of(outline, latent.scale) if outline else None
    distance = mismatch(frame.pixels, pixels, model.backbone)
    return Projection(latent, frame, psnr(frame.pixels, pixels), distance, original, rebuilt)

"""From pictures to projections: framing, fitting, and judging the fit."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from palynology.core.picture import Floats, Picture
from palynology.morphometry import ruler
from palynology.nn.tensors import on_each_core, to_tensor
from projector.appearance import mismatch
from projector.projection import psnr
from studio.grains.latent import Latent
from studio.grains.results import Projection
from studio.model.folder import Model
from vectors.solvers import SIZE

_CANDIDATES = 2  # Taxa, for each of which the encoder makes a guess.
_GPU_BATCH = 32
_CLOSE = 0.02  # In diameter.


def batch_size(model: Model) -> int:
    """How many pictures keep the device busy."""
    return 2 * torch.get_num_threads() if model.device.type == "cpu" else _GPU_BATCH


def fit(model: Model, pictures: Sequence[Picture], steps: int) -> list[Projection | None]:
    size = 1 if model.device.type == "cpu" else _GPU_BATCH
    parts = [pictures[start : start + size] for start in range(0, len(pictures), size)]
    fitted = on_each_core(partial(_fit_together, model, steps), parts, model.device)
    return [projection for part in fitted for projection in part]


def _fit_together(model: Model, steps: int, pictures: Sequence[Picture]) -> list[Projection | None]:
    found = {
        index: (model.card.framing.frame(picture, outline), ruler.traits_of(outline, picture.scale))
        for index, picture in enumerate(pictures)
        if (outline := ruler.find_outline(picture.pixels))
    }
    projections: list[Projection | None] = [None] * len(pictures)
    if found:
        pixels = np.stack([frame.pixels for frame, _ in found.values()])
        frames = to_tensor(pixels).to(model.device)
        classes = model.likely_classes(pixels, _CANDIDATES if steps else 1)
        likely = torch.tensor(classes, device=model.device)
        ws = model.projector.refine(frames, model.projector.guess(frames, likely), steps)
        for (index, (frame, traits)), w in zip(found.items(), ws.cpu().numpy(), strict=True):
            projection = _judge(model, w, frame, traits)
            projections[index] = _resized(projection) if steps else projection
    return projections


def _resized(fit: Projection) -> Projection:
    """Descent is lax about a soft or spiny rim, so the size guide has the last word."""
    model, guides = fit.latent.model, fit.latent.model.directions.guides
    best, share = fit, 1.0
    for _ in range(2):
        error = best.diameter_error
        if guides is None or error is None or best.poor or abs(error) < _CLOSE:
            break
        w = best.latent.w - np.float32(share * math.log1p(error)) * guides[SIZE]
        tried = _judge(model, w, fit.target, fit.original)
        closer = not tried.poor and abs(tried.diameter_error or 0) < abs(error)
        best, share = (
            (tried, 1.0) if closer and tried.mismatch < fit.mismatch + 0.06 else (best, 0.5)
        )
    return best


def _judge(model: Model, w: Floats, frame: Picture, original: ruler.Traits) -> Projection:
    """The rebuilt picture has the magnification of the frame, whatever the law would make of it."""
    (pixels,) = model.draw(w[None])
    outline = ruler.find_outline(pixels)
    across = outline.body.diameter if outline else original.diameter / frame.scale.factor
    zoom = frame.scale.factor / model.card.framing.scale.per_pixel(across)
    latent = Latent(w, model, "reconstructed", frame.scale.unit, math.log(zoom))
    rebuilt = ruler.traits_of(outline, latent.scale) if outline else None
    left = mismatch(frame.pixels, pixels, model.backbone)
    return Projection(latent, frame, psnr(frame.pixels, pixels), left, original, rebuilt)

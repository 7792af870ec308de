"""Projection of pictures: framing each grain, fitting a latent, and evaluating the fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from palynology.core.picture import Floats, Picture
from palynology.deformation.posed_grain import PosedGrain
from palynology.morphometry import ruler
from palynology.morphometry.outline import Outline
from palynology.morphometry.pose import standard_turn
from palynology.nn.tensors import map_per_core, to_tensor
from projector.appearance import mismatch, shared_detail
from projector.projection import psnr
from studio.grains.latent import Latent
from studio.grains.results import Projection
from studio.model.folder import Model
from training.data.framing_law import framed_photograph
from vectors.anchors import Anchor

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


@dataclass(frozen=True, eq=False)
class _Original:
    """A grain to project: at its own resolution, and as a frame in the standard pose."""

    photograph: Picture
    frame: Picture
    turn: float
    traits: ruler.Traits

    @classmethod
    def of(cls, model: Model, picture: Picture, outline: Outline) -> _Original:
        photograph, inner = framed_photograph(picture, outline)
        turn = standard_turn(photograph.pixels, inner.body)
        upright = PosedGrain(photograph.pixels, inner, turn).upright()
        frame = model.card.framing.frame(
            replace(photograph, pixels=upright.pixels), upright.outline
        )
        return cls(photograph, frame, turn, ruler.traits_of(outline, picture.scale))


def _fit_batch(model: Model, steps: int, pictures: Sequence[Picture]) -> list[Projection | None]:
    found = {
        index: _Original.of(model, picture, outline)
        for index, picture in enumerate(pictures)
        if (outline := ruler.find_outline(picture.pixels))
    }
    projections: list[Projection | None] = [None] * len(pictures)
    if found:
        pixels = np.stack([original.frame.pixels for original in found.values()])
        frames = to_tensor(pixels).to(model.device)
        classes = model.likely_classes(pixels, _CANDIDATE_TAXA if steps else 1)
        likely = torch.tensor(classes, device=model.device)
        ws = model.projector.refine(frames, model.projector.guess(frames, likely), steps)
        for (index, original), w in zip(found.items(), ws.cpu().numpy(), strict=True):
            projection = _evaluate(model, w, original)
            projections[index] = _correct_size(projection, original) if steps else projection
    return projections


def _correct_size(fit: Projection, original: _Original) -> Projection:
    """Correct the diameter along the size guide, as optimisation misplaces soft or spiny rims."""
    model, guides = fit.latent.model, fit.latent.model.directions.guides
    best, step = fit, 1.0
    for _ in range(2):
        error = best.diameter_error
        if guides is None or error is None or best.poor or abs(error) < _DIAMETER_TOLERANCE:
            break
        w = best.latent.w - np.float32(step * math.log1p(error)) * guides[0]
        tried = _evaluate(model, w, original)
        closer = not tried.poor and abs(tried.diameter_error or 0) < abs(error)
        accepted = closer and tried.mismatch < fit.mismatch + 0.06
        best, step = (tried, 1.0) if accepted else (best, 0.5)
    return best


def _evaluate(model: Model, w: Floats, original: _Original) -> Projection:
    """Score `w` against the frame, and set its zoom so that both have the same magnification."""
    w, frame, shown = model.renderer.spike_axis.removed(w), original.frame, original.photograph
    (pixels,) = model.draw(w[None])
    outline = ruler.find_outline(pixels)
    diameter_px = (
        outline.body.diameter if outline else original.traits.diameter / frame.scale.factor
    )
    zoom = frame.scale.factor / model.card.framing.scale.per_pixel(diameter_px)
    real = shown.kind == "real" or shown.photograph
    anchor = Anchor(
        w, original.turn, shown.scale.factor / zoom, len(shown.pixels), shown.pixels, real
    )
    latent = Latent(
        w, model, "reconstructed", frame.scale.unit, math.log(zoom), anchors=((anchor, 1.0),)
    )
    return Projection(
        latent,
        shown,
        psnr(frame.pixels, pixels),
        mismatch(frame.pixels, pixels, model.backbone),
        original.traits,
        ruler.traits_of(outline, latent.scale) if outline else None,
        shared_detail(frame.pixels, pixels, outline) if outline else 0.0,
        frame,
    )

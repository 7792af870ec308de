"""Reference grains: a few real grains of each taxon, kept with a model as latents."""

import math
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
import torch

from palynology.core.image_stack import spaced
from palynology.core.picture import Floats, Pixels, with_side
from palynology.core.progress import OnProgress, track
from palynology.deformation.posed_grain import PosedGrain
from palynology.io.files import weights_path
from palynology.morphometry.pose import standard_turn
from palynology.morphometry.ruler import outline_frame
from palynology.nn.tensors import map_per_core, save_arrays, to_tensor
from studio.grains.latent import Latent
from studio.model.folder import Model
from training.data.dataset import Frames

_FILE = "references"
_PER_TAXON, _MIN_TOTAL = 3, 12
_MIN_STEPS, _MAX_STEPS = 16, 40  # Optimisation steps per grain.


@dataclass(frozen=True, eq=False)
class Reference:
    """A real grain that is stored with a model as a latent.

    Attributes:
        latent: Its reconstruction.
        taxon: Its label in the training collection; blank without labels.
    """

    latent: Latent
    taxon: str


@dataclass(frozen=True, eq=False)
class References:
    grains: list[Reference]
    looks: Floats  # Pooled backbone features of each grain's real frame.

    @classmethod
    def read(cls, model: Model) -> References:
        stored = model.optional(_FILE)
        if not stored:
            return cls([], np.zeros((0, 0)))
        taxa, unit = model.card.cnn_taxa or [""], model.card.framing.unit
        rows = zip(stored["w"].astype(np.float32), stored["log_zoom"], stored["label"], strict=True)
        grains = [
            Reference(Latent(w, model, "reconstructed", unit, float(zoom)), taxa[int(label)])
            for w, zoom, label in rows
        ]
        return cls(grains, stored["looks"].astype(np.float32))

    def nearest(self, frame: Pixels, count: int) -> list[Reference]:
        if not self.grains:
            return []
        features = np.vstack([self.looks, _features(self.grains[0].latent.model, frame)])
        features = (features - self.looks.mean(0)) / (self.looks.std(0) + 1e-3)
        cosines = features[:-1] @ features[-1] / (np.linalg.norm(features[:-1], axis=1) + 1e-9)
        return [self.grains[row] for row in np.argsort(-cosines)[:count]]


def save_references(model: Model, frames: Frames, most_steps: float, report: OnProgress) -> None:
    """Project and store a few frames per taxon, in about `most_steps` steps in all."""
    labels = np.array(frames.labels)
    per_taxon = max(_PER_TAXON, _MIN_TOTAL // max(1, len(frames.taxa)))
    groups = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    turns = zip_longest(*(group[spaced(len(group), per_taxon)].tolist() for group in groups))
    rows = [row for turn in turns for row in turn if row is not None]
    rows = sorted(rows[: int(min(len(rows), max(1, most_steps / _MIN_STEPS)))])
    steps = int(min(_MAX_STEPS, most_steps / len(rows)))
    same_taxa = list(frames.taxa) == model.taxa

    def rebuild(row: int) -> dict[str, Floats | float]:
        pixels = _upright(frames.pixels[[row]][0])[None]
        frame = to_tensor(pixels).to(model.device)
        classes = labels[[row], None] if same_taxa else model.likely_classes(pixels, 1)
        guess = model.projector.guess(frame, torch.tensor(classes, device=model.device))
        w = model.projector.refine(frame, guess, steps)[0].half().float().cpu().numpy()
        traits = Latent(w, model).traits
        zoom = math.log(frames.traits["diameter"][row] / traits.diameter) if traits else math.nan
        features = _features(model, pixels[0])
        return {"w": w, "log_zoom": zoom, "label": int(labels[row]), "looks": features}

    rebuilt = []
    for start in track(range(0, len(rows), 4), "Rebuilding reference grains", report):
        rebuilt += map_per_core(rebuild, rows[start : start + 4], model.device)
    kept = [one for one in rebuilt if math.isfinite(one["log_zoom"])]
    names = kept[0] if kept else ()
    arrays = {f"{model.card.id}.{name}": np.array([one[name] for one in kept]) for name in names}
    save_arrays(arrays, weights_path(model.folder, _FILE), np.float16)


def _upright(frame: Pixels) -> Pixels:
    """Turn a frame to the standard pose, as projection does."""
    if (outline := outline_frame(frame)) is None:
        return frame
    pixels = PosedGrain(frame, outline, standard_turn(frame, outline.body)).upright().pixels
    return with_side(pixels, len(frame))


@torch.no_grad()
def _features(model: Model, frame: Pixels) -> Floats:
    """Pool backbone features, preferring the CNN's backbone because it separates the taxa."""
    backbone = model.cnn.backbone if model.card.cnn_taxa else model.backbone
    stages = backbone(to_tensor([frame]).to(model.device))[1:]
    return torch.cat([stage.mean((0, 2, 3)) for stage in stages]).cpu().numpy()

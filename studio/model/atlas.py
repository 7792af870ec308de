"""A model's atlas: its measured samples, the principal axes of w, and real grains on them."""

from dataclasses import asdict

import numpy as np
import torch

from palynology.core.image_stack import spaced
from palynology.core.progress import OnProgress, track
from palynology.io.files import weights_path
from palynology.nn.tensors import save_arrays, to_tensor
from studio.model.folder import Model
from training.data.dataset import Frames
from vectors.sample_table import Table

_MAX_REAL_GRAINS, _BATCH = 2000, 8


def save_atlas(model: Model, samples: Table, frames: Frames | None, report: OnProgress) -> None:
    real = locate_real_grains(model, frames, report) if frames else {}
    sections = {"samples": samples, "axes": asdict(model.axes), "real": real}
    arrays = {
        f"{model.card.id}.{section}.{name}": values
        for section, table in sections.items()
        for name, values in table.items()
    }
    save_arrays(arrays, weights_path(model.folder, "atlas"))


def locate_real_grains(model: Model, frames: Frames, report: OnProgress) -> Table:
    """Tabulate real grains' traits, labels, and encoded positions on the principal axes."""
    rows, labels, places = spaced(len(frames.labels), _MAX_REAL_GRAINS), np.array(frames.labels), []
    for start in track(range(0, len(rows), _BATCH), "Placing the real grains", report):
        part = rows[start : start + _BATCH]
        pixels, same_taxa = frames.pixels[part], list(frames.taxa) == model.taxa
        classes = labels[part, None] if same_taxa else model.likely_classes(pixels, 1)
        images = to_tensor(pixels).to(model.device)
        ws = model.projector.guess(images, torch.tensor(classes, device=model.device))
        places.append(model.axes.place(ws.cpu().numpy()))
    traits = {name: np.array(values)[rows] for name, values in frames.traits.items()}
    return traits | {"label": labels[rows], "places": np.concatenate(places)}

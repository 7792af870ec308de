"""A generator and a collection small enough to train in a second."""

import numpy as np
import torch

from palynology.core.budget import Budget
from palynology.core.progress import no_progress
from palynology.nn.backbone import Backbone
from palynology.nn.checkpoints import Checkpoint
from training import loop
from training.distributed import ALONE, process_group
from training.networks.architecture import Architecture
from training.trainer import Networks, Trainer, TrainingConfig

FRAMES = np.random.default_rng(0).integers(0, 255, (6, 64, 64, 3), dtype=np.uint8)


def tiny(classes=2, **shape):
    return Networks(Architecture(64, classes=classes, channel_base=512, channel_max=16, **shape))


def trainer(device="cpu", workers=ALONE, **config):
    torch.manual_seed(0)
    backbone = Backbone()
    torch.manual_seed(workers.rank)
    return Trainer(
        tiny(), backbone, TrainingConfig(batch=4, **config), torch.device(device), workers
    )


def train(folder, images, identity=b"run", report=no_progress, **settings):
    learner = trainer(**settings)
    folder.mkdir(exist_ok=True)
    checkpoint = Checkpoint(folder / "checkpoint.safetensors", identity)
    kept = loop.run(
        learner, FRAMES, [0, 1] * 3, Budget(images=images), checkpoint, report, cool_down=0
    )
    return learner, kept


if __name__ == "__main__":  # Under torchrun.
    from pathlib import Path

    with process_group() as team:
        for name, images in (("whole", 32), ("halves", 16), ("halves", 32)):
            state = train(Path(name), images, workers=team)[0].state()
            torch.save(state, f"{name}-{team.rank}.pt")

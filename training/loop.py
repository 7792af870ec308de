"""A training run: batches, the learning-rate schedule, sample sheets and checkpoints."""

import hashlib
import time
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save

from palynology.budget import Budget, Report, quiet
from palynology.errors import PollenError
from palynology.images import Pixels, contact_sheet
from palynology.tensors import from_tensor, read_tensors
from training.generator import Generator
from training.trainer import Trainer

CHECKPOINT = "checkpoint.safetensors"
_SAVE_EVERY_S = 120
_WARM_UP_STEPS = 30  # Adam's first steps are wild, and would wreck an inherited generator.


def run(
    trainer: Trainer,
    frames: Pixels,
    labels: list[int],
    budget: Budget,
    folder: Path,
    report: Report = quiet,
    cool_down: float = 0.3,
) -> None:
    """Train until the budget is spent, going on from the checkpoint in ``folder`` if it has one.

    Over the last ``cool_down`` share of the budget, the learning rate falls to a tenth.
    """
    batch, targets = trainer.recipe.batch, torch.tensor(labels)
    # Rare taxa are drawn more often than their share, but not so often as to be memorised.
    weights = targets.bincount()[targets] ** -0.5
    identity = _identity(trainer, frames, labels)
    spent = _resume(trainer, folder / CHECKPOINT, identity)
    start = saved = time.monotonic()

    def keep() -> None:
        if not trainer.log.isfinite().all():
            raise PollenError("training diverged (a loss is not a number); try a larger --batch")
        _checkpoint(trainer, folder / CHECKPOINT, identity, spent + time.monotonic() - start)
        sample_sheet(
            trainer.networks.average,
            folder / "samples" / f"{trainer.images_seen / 1000:07.1f}-kimg.png",
        )

    for step, done in enumerate(budget.steps(batch, spent, trainer.images_seen)):
        chosen = torch.multinomial(weights, batch, replacement=True)
        pace = min(1.0, 0.1 + 0.9 * (1 - done) / cool_down) if cool_down else 1.0
        pace *= min(1, (trainer.images_seen / batch + 1) / _WARM_UP_STEPS)
        trainer.step(torch.from_numpy(frames[chosen.numpy()]), targets[chosen], pace)
        if step % 16 == 0 and trainer.device.type != "cpu":
            torch.accelerator.synchronize()  # Or the clock would time the queue, not the work.
        report("Training the generator", done)
        if time.monotonic() - saved > _SAVE_EVERY_S:
            keep()
            saved = time.monotonic()
    keep()
    report("Training the generator", 1)


@torch.no_grad()
def sample_sheet(generator: Generator, path: Path) -> None:
    """The same seeds each time, cycling through the taxa."""
    classes = max(1, generator.shape.classes)
    count = min(max(classes, 24), 96)
    labels = torch.arange(count, device=generator.const.device) % classes
    ws = generator.per_layer(generator.mapping(generator.z_from_seeds(list(range(count))), labels))
    path.parent.mkdir(exist_ok=True)
    contact_sheet(np.concatenate([from_tensor(generator(part)) for part in ws.split(8)]), 12).save(
        path
    )


def _identity(trainer: Trainer, frames: Pixels, labels: list[int]) -> torch.Tensor:
    digest = hashlib.sha256(
        repr((trainer.networks.generator.shape, trainer.recipe, labels)).encode()
    )
    digest.update(np.ascontiguousarray(frames).data)
    return torch.tensor(list(digest.digest()), dtype=torch.uint8)


def _checkpoint(trainer: Trainer, path: Path, identity: torch.Tensor, seconds: float) -> None:
    state = {f"networks.{name}": value for name, value in trainer.networks.state_dict().items()}
    for index, moments in trainer.optimiser.state_dict()["state"].items():
        state |= {f"optimiser.{index}.{name}": value for name, value in moments.items()}
    state |= {
        "identity": identity,
        "progress": torch.tensor([trainer.images_seen, seconds], dtype=torch.float64),
        "log": trainer.log,
        "random": torch.get_rng_state(),
    }
    draft = path.with_suffix(".draft")
    draft.write_bytes(save({name: value.cpu().contiguous() for name, value in state.items()}))
    draft.replace(path)


def _resume(trainer: Trainer, path: Path, identity: torch.Tensor) -> float:
    """Restore the trainer, and return the seconds that it had run."""
    if not path.exists():
        return 0
    state = read_tensors(path)
    if not torch.equal(state["identity"], identity):
        raise PollenError(
            f"{path}: an unfinished run on other images or settings; "
            "repeat its command, or delete this file"
        )
    trainer.networks.load_state_dict(
        {name: state[f"networks.{name}"] for name in trainer.networks.state_dict()}
    )
    weights = [weight for group in trainer.optimiser.param_groups for weight in group["params"]]
    for index, weight in enumerate(weights):
        stored = trainer.optimiser.state[weight]
        stored["step"] = state[f"optimiser.{index}.step"].to(weight.device, copy=True)
        for name in ("exp_avg", "exp_avg_sq"):  # Fused Adam needs them laid out like the weight.
            stored[name] = torch.empty_like(weight).copy_(state[f"optimiser.{index}.{name}"])
    trainer.log.copy_(state["log"])
    torch.set_rng_state(state["random"])
    images_seen, seconds = state["progress"].tolist()
    trainer.images_seen = int(images_seen)
    return float(seconds)

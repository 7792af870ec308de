"""The training loop: batch sampling, learning-rate schedule, checkpoints and best snapshot."""

import math
import time
from dataclasses import dataclass, field

import torch

from palynology.core.budget import Budget
from palynology.core.errors import PollenError
from palynology.core.image_stack import Images
from palynology.core.progress import OnProgress, no_progress
from palynology.nn import checkpoints
from palynology.nn.checkpoints import Checkpoint, State, section, sections
from training.monitor import Monitor
from training.trainer import Trainer

_WARM_UP_STEPS = 30  # Adam's first steps are large enough to damage a pretrained generator.
_LOG_EVERY = 16
_TOLERANCE = 1.1  # The score is noisy, so a later snapshot wins unless worse by this factor.


@dataclass
class _Progress:
    seconds: float = 0
    least_distance: float = math.inf
    best_images_seen: int = 0
    best: State = field(default_factory=dict)


def run(
    trainer: Trainer,
    frames: Images,
    labels: list[int],
    budget: Budget,
    checkpoint: Checkpoint,
    report: OnProgress = no_progress,
    seed: int = 0,
    cool_down: float = 0.3,
) -> int:
    """Train until the budget is spent, resuming from the checkpoint if there is one.

    The learning rate decays to a tenth over the last ``cool_down`` fraction of the budget. Rank 0
    ends with the best snapshot loaded, and returns how many images that snapshot had seen.
    """
    workers, batch, targets = trainer.workers, trainer.config.batch, torch.tensor(labels)
    # Oversample rare taxa, but only by a square root, so that they are not memorised.
    weights = targets.bincount()[targets] ** -0.5
    if workers.broadcast(labels) != labels:
        raise PollenError("the workers see different images; give each the same SOURCE")
    progress = _resume(trainer, workers.broadcast(checkpoint.read() if workers.is_main else None))
    start = time.monotonic() - progress.seconds
    monitor = Monitor(trainer, frames, labels, checkpoint.path.parent) if workers.is_main else None
    schedule = budget.steps(batch * workers.count, progress.seconds, trainer.images_seen)
    saved, saved_at = trainer.steps, time.monotonic()

    def save_checkpoint() -> None:
        _check_finite(trainer)
        if monitor and trainer.steps > saved:
            _update_best(trainer, progress, monitor.look())
            progress.seconds = time.monotonic() - start
            checkpoint.write(_state(trainer, progress))
            monitor.flush()

    while (done := workers.broadcast(next(schedule, None))) is not None:
        checkpoints.seed_step(seed, trainer.steps, workers.rank)
        chosen = torch.multinomial(weights, batch, replacement=True)
        lr_scale = min(1.0, 0.1 + 0.9 * (1 - done) / cool_down) if cool_down else 1.0
        lr_scale *= min(1, (trainer.steps + 1) / _WARM_UP_STEPS)
        trainer.step(torch.from_numpy(frames[chosen.numpy()]), targets[chosen], lr_scale)
        if trainer.steps % _LOG_EVERY == 0:
            _check_finite(trainer)  # Also syncs the device, so the budget times finished work.
            if monitor:
                monitor.note(trainer.curves() | {"schedule/pace": lr_scale})
        try:
            report("Training the generator", done)
        except KeyboardInterrupt:  # Raised between steps, so the state is safe to save.
            save_checkpoint()
            raise
        if checkpoint.due(saved_at):
            save_checkpoint()
            saved, saved_at = trainer.steps, time.monotonic()
    save_checkpoint()
    report("Training the generator", 1)
    trainer.networks.load_state_dict(progress.best, strict=False)
    return progress.best_images_seen


def _check_finite(trainer: Trainer) -> None:
    if not (trainer.log.isfinite().all() and trainer.networks.average.const.isfinite().all()):
        raise PollenError(
            f"training diverged (a loss is NaN) by {trainer.images_seen / 1000:.1f} kimg; "
            "repeat the command with another --seed or a larger --batch, "
            "and it goes on from the last sound checkpoint"
        )


def _update_best(trainer: Trainer, progress: _Progress, distance: float) -> None:
    progress.least_distance = min(progress.least_distance, distance)
    if distance <= _TOLERANCE * progress.least_distance:
        progress.best_images_seen = trainer.images_seen
        progress.best = {
            name: value.to("cpu", copy=True)
            for name, value in trainer.networks.state_dict().items()
            if not name.startswith("generator.")  # A model stores only the EMA generator.
        }


def _state(trainer: Trainer, progress: _Progress) -> State:
    numbers = [progress.seconds, progress.least_distance, progress.best_images_seen]
    state = sections(trainer=trainer.state(), best=progress.best)
    return state | {"progress": torch.tensor(numbers, dtype=torch.float64)}


def _resume(trainer: Trainer, state: State | None) -> _Progress:
    if state is None:
        return _Progress()
    trainer.restore(section(state, "trainer"))
    seconds, distance, images_seen = state["progress"].tolist()
    return _Progress(seconds, distance, int(images_seen), section(state, "best"))

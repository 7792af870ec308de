"""Training and scoring every arm of a proof, with each seed."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from itertools import product
from pathlib import Path
from threading import Event
from typing import Any

from palynology.core.parallel import in_parallel
from palynology.core.progress import OnProgress
from palynology.detection.metrics import Evaluation
from palynology.detection.training_data import TrainingData
from palynology.io.documents import write_document

SCORES = "scores.json"
_STAGE = "Training the arms"


def run_experiment(
    folder: Path,
    datasets: Mapping[str, Sequence[TrainingData]],
    seeds: int,
    fit: Callable[..., object],
    score: Callable[[Path], Evaluation],
    report: OnProgress,
) -> dict[str, list[dict[str, Any]]]:
    """Each run has a core, and a folder ``<arm>-<seed>``. One that has its scores is done."""
    homes = {(arm, seed): folder / f"{arm}-{seed}" for seed, arm in product(range(seeds), datasets)}
    progress, ended = {run: float((home / SCORES).exists()) for run, home in homes.items()}, Event()

    def train(run: tuple[str, int]) -> Path:
        def tell(stage: str, done: float) -> None:
            if ended.is_set():
                raise InterruptedError
            progress[run] = max(progress[run], 0.99 * done)
            report(_STAGE, sum(progress.values()) / len(progress))

        homes[run].mkdir(exist_ok=True)
        fit(homes[run], datasets[run[0]], seed=run[1], report=tell)
        return homes[run]

    for home in in_parallel(train, [run for run in homes if not progress[run]], ended=ended):
        write_document(home / SCORES, asdict(score(home)))
    report(_STAGE, 1)
    return {
        arm: [json.loads((homes[arm, seed] / SCORES).read_bytes()) for seed in range(seeds)]
        for arm in datasets
    }

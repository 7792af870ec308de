"""Training and scoring every condition of an experiment with every seed."""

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
    """Return scores per condition and seed. Runs train one per core; scored runs are skipped."""
    runs = product(range(seeds), datasets)
    paths = {(name, seed): folder / f"{name}-{seed}" for seed, name in runs}
    progress, ended = {run: float((path / SCORES).exists()) for run, path in paths.items()}, Event()

    def train(run: tuple[str, int]) -> Path:
        def on_progress(stage: str, done: float) -> None:
            if ended.is_set():
                raise InterruptedError
            progress[run] = max(progress[run], 0.99 * done)
            report(_STAGE, sum(progress.values()) / len(progress))

        paths[run].mkdir(exist_ok=True)
        fit(paths[run], datasets[run[0]], seed=run[1], report=on_progress)
        return paths[run]

    for path in in_parallel(train, [run for run in paths if not progress[run]], ended=ended):
        write_document(path / SCORES, asdict(score(path)))
    report(_STAGE, 1)
    scores = {run: json.loads((path / SCORES).read_bytes()) for run, path in paths.items()}
    return {name: [scores[name, seed] for seed in range(seeds)] for name in datasets}

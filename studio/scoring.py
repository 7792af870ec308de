"""Scoring a model against real grains."""

from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from palynology.budget import Report, quiet, track
from palynology.documents import write_document
from palynology.errors import PollenError, Skip, stop
from palynology.files import AnyPath
from palynology.images import contact_sheet
from studio.api import Studio
from studio.building import frames_of
from studio.outputs import new_folder
from training.scores import INCEPTION, Features, frechet_distance, js_divergence

_MOST_SAMPLES = 50_000


@dataclass(frozen=True)
class Scores:
    """The FID is on ``fid_network``'s features: compare it only with others on the same."""

    model: str
    samples: int
    real_frames: int
    fid: float
    fid_network: str
    js_bits: float | None  # Between the CNN's labels of the samples and the training labels.
    named_as_asked: float | None


def score(
    lab: Studio,
    real: AnyPath,
    output: AnyPath | None = None,
    *,
    samples: int = 1000,
    network: str = INCEPTION,
    um_per_px: float | None = None,
    overwrite: bool = False,
    report: Report = quiet,
    skip: Skip = stop,
) -> Scores:
    """Compare untruncated samples, seeds 0, 1, 2…, with real grains framed by the model's law."""
    if not 2 <= samples <= _MOST_SAMPLES:
        raise PollenError(f"samples {samples}: use 2 to {_MOST_SAMPLES}")
    model = lab.model
    with ExitStack() as stack:
        folder = (
            None if output is None else stack.enter_context(new_folder(output, overwrite, [real]))
        )
        frames = stack.enter_context(
            frames_of(Path(real), model.card.framing, um_per_px, report, skip)
        )
        if len(frames.pixels) < 2:
            raise PollenError(f"{real}: scoring needs two grains or more")
        features, asked = Features(network), model.labels(range(samples))
        ws = model.sample(range(samples), asked)
        drawn = np.concatenate(
            [
                model.draw(ws[start : start + 64])
                for start in track(range(0, samples, 64), "Sampling", report)
            ]
        )
        cache = user_cache_path("pollen-studio") / "features"
        fid = frechet_distance(
            features.cached(frames.pixels, cache, "Real features", report),
            features(drawn, "Sample features", report),
        )
        js = agreement = None
        if model.taxa:
            named = model.cnn.probabilities(drawn).argmax(1)
            js = js_divergence(
                np.bincount(named, minlength=len(model.taxa)), model.card.taxa.values()
            )
            agreement = float(np.mean(named == asked))
        scores = Scores(model.card.id, samples, len(frames.pixels), fid, network, js, agreement)
        if folder:
            write_document(folder / "scores.json", asdict(scores))
            contact_sheet(drawn[:96], 12).save(folder / "samples.png")
    return scores

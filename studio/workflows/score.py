"""Scoring a model against real grains."""

import math
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from palynology.classification.contour_cnn import rows_of
from palynology.core import limits
from palynology.core.errors import OnError, PollenError, raise_error
from palynology.core.image_stack import ImageStack
from palynology.core.picture import Picture, Pixels, contact_sheet, save_as_figure
from palynology.core.progress import OnProgress, no_progress, track
from palynology.core.taxa import one_spelling
from palynology.io.documents import write_document
from palynology.io.files import AnyPath
from palynology.io.outputs import new_folder
from palynology.morphometry.contour_descriptors import shape_count
from palynology.morphometry.ruler import find_outline
from palynology.nn.feature_extractor import FeatureExtractor
from palynology.nn.hub import DINO, INCEPTION, STANDARD, fetched, timm_source
from studio.api import Studio
from studio.model.folder import Model
from studio.progress import with_progress
from studio.reports.scores import Memorisation, Scores, TaxonScore, write_report
from studio.workflows.prepare import frames_of
from training.metrics.comparison import FeatureSet, agreement, metrics, namings
from training.metrics.memorisation import Nearest, nearest


@with_progress
def score(
    lab: Studio,
    real: AnyPath,
    output: AnyPath | None = None,
    *,
    test: AnyPath | None = None,
    samples: int | None = None,
    network: str = INCEPTION,
    dino: str = DINO,
    um_per_px: float | None = None,
    overwrite: bool = False,
    report: OnProgress = no_progress,
    skip: OnError = raise_error,
) -> Scores:
    """Compare untruncated samples, seeds 0, 1, 2…, with real grains framed by the model's law.

    ``test`` holds grains that the model never saw, as the yardstick for memorisation.
    """
    if samples is not None and samples < 2:
        raise PollenError(f"samples {samples}: scoring needs two or more")
    limits.SAMPLES.check(samples or 0, f"samples {samples}")
    dino = str(dino)
    fetched(*[timm_source(network)] * (network != STANDARD), dino)
    model, law, sources = lab.model, lab.model.card.framing, [real, test or real]
    with nullcontext() if output is None else new_folder(output, overwrite, sources) as folder:
        extractors = FeatureExtractor.inception(network), FeatureExtractor.dino(dino)
        unseen = None if test is None else frames_of(Path(test), law, um_per_px, report, skip)
        frames = frames_of(Path(real), law, um_per_px, report, skip)
        if len(frames.pixels) < 2:
            raise PollenError(f"{real}: scoring needs two grains or more")
        count = samples or min(2000, 500 * math.ceil(len(frames.pixels) / 500))
        drawn = ImageStack(_samples(model, count, report))
        spelling = one_spelling([*model.card.cnn_taxa, *model.taxa, *frames.taxa])

        def group(what: str, images: ImageStack, taxa: list[str], labels: list[int]) -> FeatureSet:
            cache, known = feature_cache(), model.card.cnn_taxa
            inception, tokens = (
                extractor.cached(images, cache, f"{what} through {extractor.name}", report)
                for extractor in extractors
            )
            names = np.array([spelling[taxon] for taxon in taxa])[labels] if taxa else None
            named = np.array(known)[model.cnn.probabilities(images).argmax(1)] if known else None
            return FeatureSet(
                inception, tokens, names, named, rows_of(images, report)[:, : shape_count()]
            )

        truth = group("Real grains", frames.pixels, list(frames.taxa), frames.labels)
        fakes = group("Samples", drawn, model.taxa, model.labels(range(count)))
        report("Comparing", 0)
        networks = {
            "inception": "TensorFlow Inception (standard)" if network == STANDARD else network,
            "dino": dino,
            "cnn": "the model's taxon CNN",
            "contour": "contour descriptors",
            "probe": f"linear probe on {dino}",
        }
        closest = nearest(drawn, frames.pixels)
        yardstick = nearest((unseen or frames).pixels, frames.pixels, not unseen)
        scores = Scores.of(
            model.card.id,
            network == STANDARD,
            metrics(truth, fakes, networks),
            _memorisation(closest, yardstick, bool(unseen)),
            _by_taxon(truth, fakes),
        )
        report("Comparing", 1)
        if folder:
            write_document(folder / "scores.json", asdict(scores))
            save_as_figure(contact_sheet(drawn[:96], 12), folder / "samples.png")
            suspects = np.argsort(closest.distances)[:12]
            pairs = drawn[suspects], frames.pixels[closest.rows[suspects]]
            write_report(folder / "report.html", scores, drawn[:36], *pairs)
    return scores


def feature_cache() -> Path:
    return user_cache_path("pollen-studio") / "features"


def _samples(model: Model, count: int, report: OnProgress) -> Iterator[Pixels]:
    """Like the real grains, the pictures of an imported generator are framed first."""
    law = model.card.framing
    for start in track(range(0, count, 64), "Sampling", report):
        seeds = range(start, min(count, start + 64))
        for pixels in model.draw(model.sample(seeds, model.labels(seeds))):
            outline = None if model.card.draws_frames else find_outline(pixels)
            yield law.frame(Picture(pixels, law.scale), outline).pixels if outline else pixels


def _memorisation(samples: Nearest, real: Nearest, held_out: bool) -> Memorisation:
    return Memorisation(
        samples=len(samples.distances),
        median_distance=float(np.median(samples.distances)),
        baseline="test frames" if held_out else "other real frames",
        baseline_count=len(real.distances),
        baseline_median_distance=float(np.median(real.distances)),
        share_close=float(np.mean(samples.distances < np.percentile(real.distances, 5))),
    )


def _by_taxon(real: FeatureSet, samples: FeatureSet) -> list[TaxonScore]:
    rows = []
    for judge, (real_names, names) in namings(real, samples).items():
        for taxon in sorted({*real_names, *names}):
            asked = samples.taxa == taxon
            share = None
            if samples.taxa is not None:
                share = agreement(samples.taxa[asked], real_names, names[asked])
            found, drawn = (int(np.sum(column == taxon)) for column in (real_names, names))
            rows.append(TaxonScore(str(taxon), judge, found, drawn, int(np.sum(asked)), share))
    return rows

"""Score a model's samples against real grains."""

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
from palynology.core.taxa import canonical_names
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
    """Compare untruncated samples (seeds 0, 1, 2…) with real grains in the model's framing.

    Args:
        lab: The `Studio` whose model is used.
        real: Collection of real grains, in any form that `prepare` reads.
        output: Folder for scores.json, report.html and samples.png, if any.
        test: Grains that the model never saw, as the memorisation baseline.
        samples: 2 to 50,000. Default: the real count rounded up to a multiple of 500, up to 2000.
        network: Network for FID and KID: a timm name, or "standard" for TensorFlow's Inception.
        dino: Hub name or folder of a DINOv2 or DINOv3 model.
        um_per_px: Pixel size in µm; overrides the images' own scale.

    Returns: `Scores`, which prints as a table.
    Raises: PollenError for under two real grains, `samples` out of range, or a failed download.
    """
    if samples is not None and samples < 2:
        raise PollenError(f"samples {samples}: scoring needs two or more")
    limits.SAMPLES.check(samples or 0, f"samples {samples}")
    dino = str(dino)
    fetched(*[timm_source(network)] * (network != STANDARD), dino)
    model, framing, sources = lab.model, lab.model.card.framing, [real, test or real]
    with nullcontext() if output is None else new_folder(output, overwrite, sources) as folder:
        extractors = FeatureExtractor.inception(network), FeatureExtractor.dino(dino)
        unseen = None if test is None else frames_of(Path(test), framing, um_per_px, report, skip)
        frames = frames_of(Path(real), framing, um_per_px, report, skip)
        if len(frames.pixels) < 2:
            raise PollenError(f"{real}: scoring needs two grains or more")
        count = samples or min(2000, 500 * math.ceil(len(frames.pixels) / 500))
        generated = ImageStack(_samples(model, count, report))
        spelling = canonical_names([*model.card.cnn_taxa, *model.taxa, *frames.taxa])

        def group(what: str, images: ImageStack, taxa: list[str], labels: list[int]) -> FeatureSet:
            cache, known = feature_cache(), model.card.cnn_taxa
            inception, tokens = (
                extractor.cached(images, cache, f"{what} through {extractor.name}", report)
                for extractor in extractors
            )
            names = np.array([spelling[taxon] for taxon in taxa])[labels] if taxa else None
            named = np.array(known)[model.cnn.probabilities(images).argmax(1)] if known else None
            shapes = rows_of(images, report)[:, : shape_count()]
            return FeatureSet(inception, tokens, names, named, shapes)

        real_set = group("Real grains", frames.pixels, list(frames.taxa), frames.labels)
        sample_set = group("Samples", generated, model.taxa, model.labels(range(count)))
        report("Comparing", 0)
        networks = {
            "inception": "TensorFlow Inception (standard)" if network == STANDARD else network,
            "dino": dino,
            "cnn": "the model's taxon CNN",
            "contour": "contour descriptors",
            "probe": f"linear probe on {dino}",
        }
        closest = nearest(generated, frames.pixels)
        baseline = nearest((unseen or frames).pixels, frames.pixels, not unseen)
        figures = metrics(real_set, sample_set, networks)
        memorisation = _memorisation(closest, baseline, bool(unseen))
        per_taxon = _by_taxon(real_set, sample_set)
        scores = Scores.of(model.card.id, network == STANDARD, figures, memorisation, per_taxon)
        report("Comparing", 1)
        if folder:
            write_document(folder / "scores.json", asdict(scores))
            save_as_figure(contact_sheet(generated[:96], 12), folder / "samples.png")
            suspects = np.argsort(closest.distances)[:12]
            pairs = generated[suspects], frames.pixels[closest.rows[suspects]]
            write_report(folder / "report.html", scores, generated[:36], *pairs)
    return scores


def feature_cache() -> Path:
    return user_cache_path("pollen-studio") / "features"


def _samples(model: Model, count: int, report: OnProgress) -> Iterator[Pixels]:
    """Yield samples, framed like the real grains if an imported generator does not frame them."""
    framing = model.card.framing
    for start in track(range(0, count, 64), "Sampling", report):
        seeds = range(start, min(count, start + 64))
        for pixels in model.draw(model.sample(seeds, model.labels(seeds))):
            if not model.card.draws_frames and (outline := find_outline(pixels)):
                yield framing.frame(Picture(pixels, framing.scale), outline).pixels
            else:
                yield pixels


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
    for classifier, (real_names, names) in namings(real, samples).items():
        for taxon in sorted({*real_names, *names}):
            asked = samples.taxa == taxon
            share = None
            if samples.taxa is not None:
                share = agreement(samples.taxa[asked], real_names, names[asked])
            found, drawn = (int(np.sum(column == taxon)) for column in (real_names, names))
            rows.append(TaxonScore(str(taxon), classifier, found, drawn, int(np.sum(asked)), share))
    return rows

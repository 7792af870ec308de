"""Train a detection pipeline on annotated fields."""

from dataclasses import asdict, replace
from pathlib import Path

from palynology.core.budget import Budget, check_minutes
from palynology.core.errors import OnError, PollenError, note, raise_error
from palynology.core.image_stack import spaced
from palynology.core.progress import OnProgress, no_progress
from palynology.core.taxa import taxon_key
from palynology.detection.ablations import predict_fields
from palynology.detection.detector import MIN_CONFIDENCE, check_threshold
from palynology.detection.metrics import best_threshold, evaluate
from palynology.detection.pipeline import Pipeline, embedder
from palynology.detection.splits import Splits, split_fields
from palynology.detection.train_detector import BATCH
from palynology.detection.train_pipeline import THRESHOLD, InitialWeights, gather, train_pipeline
from palynology.detection.training_data import SlideAdapter, view_for
from palynology.io.archives import Sources
from palynology.io.documents import write_document
from palynology.io.files import AnyPath
from palynology.io.labels import taxa_of
from palynology.io.outputs import new_folder
from palynology.io.tables.csv_file import write_table
from palynology.nn.hub import DINO, embed_network
from studio.progress import with_progress
from studio.reports.pipeline import write_report
from studio.workflows.results import PipelineSummary

DEFAULT_MINUTES = 10
_TUNING_FIELDS = 10


@with_progress
def retrain(
    source: AnyPath,
    output: AnyPath,
    *,
    val: AnyPath | None = None,
    test: AnyPath | None = None,
    synthetic: AnyPath | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    detector: str = "bundled",
    dino: str = DINO,
    side: int | None = None,
    threshold: float | None = None,
    seed: int = 0,
    overwrite: bool = False,
    report: OnProgress = no_progress,
    skip: OnError = raise_error,
) -> PipelineSummary:
    """Train a grain detector and a taxon classifier on annotated fields.

    Args:
        source: Folder or zip of fields with boxes or outlines.
        output: Folder for the pipeline, split.csv, report.json and report.html.
        val, test: Real fields for tuning the threshold, and for scoring. By default, the source's
            own splits, or about 15% each of its fields if it has ten or more.
        synthetic: Slides from `export`, to train on as well.
        minutes, steps: Approximate time, or else detector steps. Default: 10 minutes.
        detector: "bundled", a YOLO layout (random weights), or Ultralytics .pt weights.
        dino: Hub name or folder of a DINOv2 or DINOv3 model.
        side: Long side in px, 128 to 16384, at which fields are seen. Default: set by grain size.
        threshold: Detection confidence threshold, 0.005 to 1. By default, it is tuned for F1.
        seed: Random seed for the split and the training.

    Returns: A `PipelineSummary`.
    Raises: PollenError for an invalid option, a source without boxes, or held-out fields that are
        synthetic, are in two splits, or were seen by the synthetic set's generator.
    """
    budget = detector_budget(minutes, steps)
    if side is not None and not 128 <= side <= 16384:
        raise PollenError(f"side {side}: use 128 to 16384 px")
    check_threshold(threshold)
    with Sources(skip) as sources, new_folder(output, overwrite) as folder:
        start, features = InitialWeights.named(detector), embedder(str(dino))
        splits = split_fields(source, val, test, synthetic, seed, sources=sources, report=report)
        view = view_for(splits.train, side)
        datasets = [gather(splits.train, view, report)] if splits.train else []
        if splits.synthetic:
            datasets.append(gather(splits.synthetic, SlideAdapter(splits.train, view), report))
        taxa = _taxa(splits)
        steps = train_pipeline(folder, datasets, taxa, start, view, features, budget, seed, report)
        pipeline = Pipeline(folder, features)
        pipeline.settings = replace(pipeline.settings, dino=embed_network(folder, str(dino)))
        return finish_pipeline(folder, pipeline, splits, steps, threshold, sources, report)


def _taxa(splits: Splits) -> list[str]:
    """List the classifier's taxa, without those of a synthetic set that shares no real taxon."""
    real = set(map(taxon_key, taxa_of(splits.train)))
    synthetic = set(map(taxon_key, taxa_of(splits.synthetic)))
    return taxa_of(splits.train + ([] if real and real.isdisjoint(synthetic) else splits.synthetic))


def detector_budget(minutes: float | None, steps: int | None) -> Budget:
    if steps is None:
        return Budget(0.85 * check_minutes(DEFAULT_MINUTES if minutes is None else minutes))
    if minutes is not None or steps < 1:
        raise PollenError("give either --minutes or --steps, as a positive number")
    return Budget(images=steps * BATCH)


def finish_pipeline(
    folder: Path,
    pipeline: Pipeline,
    splits: Splits,
    steps: int,
    threshold: float | None,
    sources: Sources,
    report: OnProgress,
) -> PipelineSummary:
    """Tune the threshold unless it is given, and write the settings and reports to `folder`."""
    parts = {"val": splits.val, "test": splits.test}
    held_out = {name: fields for name, fields in parts.items() if fields}
    results = {
        name: predict_fields(pipeline, fields, f"Scoring {name}", report)
        for name, fields in held_out.items()
    }
    origin: str | None = "fixed"
    if threshold is None:
        training = splits.train or splits.synthetic
        subset = [training[row] for row in spaced(len(training), _TUNING_FIELDS)]
        scored = results.get("val") or predict_fields(pipeline, subset, "Scoring train", report)
        tuned = best_threshold(scored)
        origin = None if tuned is None else "val" if splits.val else "train"
        # Without validation fields, cap it: a detector is overconfident on its training fields.
        threshold = max(MIN_CONFIDENCE, min(tuned or THRESHOLD, 1 if splits.val else THRESHOLD))
        if tuned is None:
            note("the detector finds no grains yet; give it more --minutes")
    pipeline.settings = replace(pipeline.settings, threshold=threshold)
    pipeline.settings.save(folder)
    summary = {
        "detector": pipeline.settings.detector,
        "steps": steps,
        "training_fields": len(splits.train) + len(splits.synthetic),
        "synthetic_fields": len(splits.synthetic),
        "threshold": threshold,
        "threshold_from": origin,
        **{name: asdict(evaluate(pairs, threshold)) for name, pairs in results.items()},
    }
    listed = [
        {"file": sources.shown(field.path), "split": name, "grains": len(field.annotations)}
        for name, fields in {"train": splits.train, **held_out}.items()
        for field in fields
    ]
    write_table(folder / "split.csv", ("file", "split", "grains"), listed)
    details = write_report(folder / "report.html", pipeline, summary, held_out, results, report)
    write_document(folder / "report.json", summary | details)
    return PipelineSummary(summary)

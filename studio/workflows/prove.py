"""Test whether synthetic slides improve a detection pipeline."""

import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

from palynology.core.budget import check_minutes
from palynology.core.errors import OnError, PollenError, raise_error
from palynology.core.progress import OnProgress, no_progress
from palynology.detection.ablations import predict_fields
from palynology.detection.detector import BUNDLED_LAYOUT, check_threshold
from palynology.detection.duplicates import Provenance, signature_of
from palynology.detection.experiment import SCORES, run_experiment
from palynology.detection.metrics import Evaluation, evaluate
from palynology.detection.pipeline import Pipeline, embedder
from palynology.detection.splits import check_no_leakage, fields_in, split_fields
from palynology.detection.train_pipeline import THRESHOLD, InitialWeights, gather, train_pipeline
from palynology.detection.training_data import SlideAdapter, view_for
from palynology.io.archives import Sources
from palynology.io.documents import write_document
from palynology.io.files import AnyPath
from palynology.io.labels import coco, taxa_of
from palynology.io.outputs import is_finished, new_folder
from palynology.nn.hub import DINO
from studio.api import Studio
from studio.model.folder import Model
from studio.progress import with_progress
from studio.reports.proof import verdict_of, write_report
from studio.synthetic.copy_paste import pasted
from studio.synthetic.export import export
from studio.workflows.results import Verdict
from studio.workflows.retrain import detector_budget, finish_pipeline
from studio.workflows.train import train

_SLIDE_PX = 768


@with_progress
def prove(
    source: AnyPath,
    output: AnyPath,
    *,
    test: AnyPath | None = None,
    generator: AnyPath | None = None,
    minutes: float = 15,
    slides: int = 300,
    steps: int = 800,
    seeds: int = 3,
    threshold: float = THRESHOLD,
    detector: str = BUNDLED_LAYOUT,
    dino: str = DINO,
    overwrite: bool = False,
    report: OnProgress = no_progress,
    skip: OnError = raise_error,
) -> Verdict:
    """Test whether synthetic slides improve detection on your own fields.

    Trains three arms (real; real and copy-pasted; real and synthetic) and scores them on the same
    real test fields. Repeat an interrupted call to resume it.

    Args:
        source: Folder or zip of annotated real fields.
        output: Folder for generator/, synthetic/, pipeline/, verdict.json and report.html.
        test: Real test fields. By default, the source's test split, or fields held out from it.
        generator: Model that saw no test field. By default, the bundled one is fine-tuned.
        minutes: Time for that fine-tuning.
        slides: Number of synthetic slides, and of copy-pasted ones.
        steps: Detector training steps in each run.
        seeds: Runs of each arm, 2 to 20.
        threshold: Detection confidence threshold, 0.005 to 1.
        detector: "bundled", a YOLO layout (random weights), or Ultralytics .pt weights.
        dino: Hub name or folder of a DINOv2 or DINOv3 model.

    Returns: A `Verdict`.
    Raises: PollenError for an invalid option, synthetic fields in `source`, no test fields, or
        test fields that the generator saw.
    """
    check_minutes(minutes)
    check_threshold(threshold)
    budget = detector_budget(None, steps)
    if not (2 <= seeds <= 20 and slides >= 1):
        raise PollenError("a proof needs 2 to 20 seeds, and one slide or more")
    start, features = InitialWeights.named(detector), embedder(str(dino))
    with Sources(skip) as sources:
        splits = split_fields(source, test=test, spare=("test",), sources=sources, report=report)
        testable = any(field.annotations for field in splits.test)
        if splits.synthetic or not (splits.train and testable):
            raise PollenError(
                f"{source}: a proof needs real fields alone, and others to test on; give --test"
            )
        parent, taxa = Model(generator or "bundled"), taxa_of(splits.train)
        check_no_leakage(splits.test, Provenance.read(parent.folder))
        fields = [
            (signature_of(one).digest, [(m.box, m.taxon) for m in one.annotations])
            for one in splits.train + splits.test
        ]
        settings: dict[str, object] = {"steps": steps, "seeds": seeds, "threshold": threshold}
        settings |= {"detector": detector, "slides": slides}
        run_id = ascii((fields, len(splits.train), settings, parent.card.id, minutes, str(dino)))
        folder = sources.enter_context(new_folder(output, overwrite, resumes=run_id))
        (work := folder / "checkpoint-runs").mkdir(exist_ok=True)
        coco.write(work, splits.train, taxa)
        labels = work / "annotations.json"
        if generator is None and not is_finished(folder / "generator"):
            train(labels, folder / "generator", minutes=minutes, start="bundled", report=report)
        lab, exported = Studio.load(generator or folder / "generator"), folder / "synthetic"
        if not is_finished(exported):
            # A supplied generator may know more taxa than the fields have.
            wanted = taxa if generator else ()
            export_slides = partial(export, format="coco", side=_SLIDE_PX, backgrounds=labels)
            export_slides(lab, exported, slides, taxa=wanted, report=report)
        synthetic = fields_in(exported)
        view = view_for(splits.train)
        real, adapter = gather(splits.train, view, report), SlideAdapter(splits.train, view)
        copy_paste = pasted(splits.train, synthetic, lab.model.card.framing, adapter, report)
        datasets = {
            "real": [real],
            "copy_paste": [real, copy_paste],
            "synthetic": [real, gather(synthetic, adapter, report)],
        }

        def score(run: Path) -> Evaluation:
            return evaluate(predict_fields(Pipeline(run, features), splits.test, ""), threshold)

        fit = partial(
            train_pipeline, taxa=taxa, start=start, view=view, features=features, budget=budget
        )
        runs = run_experiment(work, datasets, seeds, fit, score, report)
        # Keep the first seed's pipeline: choosing the best would be tuning on the test set.
        kept = shutil.copytree(work / "synthetic-0", folder / "pipeline", dirs_exist_ok=True)
        (kept / SCORES).unlink()
        used = replace(splits, val=[], synthetic=synthetic)
        finish_pipeline(kept, Pipeline(kept, features), used, steps, threshold, sources, report)
        result = verdict_of(runs) | settings | {"training_fields": len(splits.train), "runs": runs}
        write_document(folder / "verdict.json", result)
        write_report(folder / "report.html", result, [field.path for field in synthetic[:3]])
    return Verdict(result)

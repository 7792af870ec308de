"""Commands that export synthetic sets, train detection pipelines and count grains."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import studio
from palynology.core import limits
from palynology.core.errors import PollenError
from palynology.nn.hub import DINO
from studio.cli import checks, options
from studio.cli.console import CommandProgress, show
from studio.cli.options import source_option

Fields = Annotated[Path, Argument(help="Fields with boxes or outlines.", callback=checks.source)]
Test = Annotated[Path | None, source_option("Real fields to score on.")]
Span = Annotated[str | None, Option(help="Keep to a range: LOW:HIGH, LOW: or :HIGH.")]
Detector = Annotated[
    str,
    Option(
        help="What to start from: bundled, a layout such as yolo12n, yolo11s or yolov5n, "
        "or its pretrained weights, such as yolo12n.pt."
    ),
]


def export(
    output: options.Folder,
    count: Annotated[
        int | None,
        Option(help="Number of images.", callback=checks.within(limits.GRAINS, "--count")),
    ] = None,
    format: Annotated[
        Literal["crops", "yolo", "coco"], Option(help="Crops, or slides with boxes.")
    ] = "yolo",
    taxon: Annotated[
        list[str] | None,
        Option(help="Only this taxon, or NAME=N for N grains of it; may be repeated."),
    ] = None,
    top_up: Annotated[bool, Option("--top-up", help="Match the commonest taxon.")] = False,
    size: Span = None,
    spike: Span = None,
    round: Span = None,
    grains: Annotated[int, Option(help="Grains per slide.")] = 20,
    side: Annotated[int, Option(help="A slide's side in px.")] = 640,
    backgrounds: Annotated[
        Path | None, source_option("Annotated training fields to paste the grains on.")
    ] = None,
    measure: Annotated[bool, Option("--measure", help="List traits too (slower).")] = False,
    seed: options.Seed = 0,
    model: options.ModelName = "bundled",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Write a synthetic training set."""
    with CommandProgress() as progress:
        lab = studio.Studio.load(model)
        done = progress.call(studio.export, locals(), taxa=taxon or ())
        if done:
            dropped = ", ".join(
                f"{reason.replace('_', ' ')} {'not checked' if number is None else number}"
                for reason, number in done.dropped.items()
            )
            summary = f"Wrote {done.images} images with {done.grains} grains to {output}"
            show(asdict(done), as_json, f"{summary}\nDropped: {dropped}")


def retrain(
    source: Fields,
    output: options.Folder,
    val: Annotated[Path | None, source_option("Real fields to tune the threshold on.")] = None,
    test: Test = None,
    synthetic: Annotated[Path | None, source_option("Exported slides to add.")] = None,
    minutes: Annotated[float | None, Option(help="Rough duration; default 10.")] = None,
    steps: Annotated[int | None, Option(help="Train for this many steps instead.")] = None,
    detector: Detector = "bundled",
    dino: options.Dino = DINO,
    side: Annotated[
        int | None, Option(help="Resize fields to this long side in px; default: by grain size.")
    ] = None,
    threshold: Annotated[float | None, Option(help="Fix the confidence threshold.")] = None,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Train a grain detector and a taxon classifier."""
    with CommandProgress() as progress:
        summary = progress.call(studio.retrain, locals())
        lines = [
            f"{name}: mAP@.5 {scores['map50']:.3f}, F1 {scores['f1']:.3f}, taxon accuracy "
            f"{scores['taxon_accuracy'] or 0:.1%}, on {scores['fields']} fields"
            for name in ("val", "test")
            if (scores := summary.get(name))
        ]
        lines.append(f"Wrote the pipeline, and {output / 'report.html'}")
        show(summary, as_json, "\n".join(lines))


def prove(
    source: Fields,
    output: options.Folder,
    test: Test = None,
    generator: Annotated[
        Path | None, Option(help="A model already trained on the training fields alone.")
    ] = None,
    minutes: Annotated[float, Option(help="How long to fine-tune the generator.")] = 15,
    slides: Annotated[int, Option(help="Synthetic slides, and copy-pasted ones.")] = 300,
    steps: Annotated[int, Option(help="Detector steps in every run.")] = 800,
    seeds: Annotated[int, Option(help="Runs of each arm.")] = 3,
    threshold: Annotated[float, Option(help="The confidence threshold.")] = 0.5,
    detector: Detector = "yolo12t",
    dino: options.Dino = DINO,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Test whether synthetic slides improve detection on your own fields."""
    with CommandProgress() as progress:
        result = progress.call(studio.prove, locals())
        show(result, as_json, f"{result['verdict']}\nSee {output / 'report.html'}")


def detect(
    images: options.Images,
    output: options.Folder,
    pipeline: options.Pipeline = None,
    model: options.ModelName = "bundled",
    threshold: Annotated[float | None, Option(help="The minimum confidence.")] = None,
    um_per_px: options.PixelSize = None,
    honey: Annotated[bool, Option("--honey", help="Add Louveaux frequency classes.")] = False,
    sweeps: Annotated[int | None, Option(help="Hirst trap: lengthwise sweeps read…")] = None,
    field_mm: Annotated[float | None, Option(help="…and the width of each.")] = None,
    read_mm2: Annotated[float | None, Option(help="Hirst trap: or the area read.")] = None,
    hours: Annotated[float, Option(help="Hirst trap: the time that the tape covers.")] = 24,
    flow: Annotated[float, Option(help="Hirst trap: air flow in litres/min.")] = 10,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Detect, classify and count the grains in photographs of slides."""
    if read_mm2 is not None and (sweeps, field_mm) == (None, None):
        trap = studio.Trap(read_mm2, hours, flow)
    elif read_mm2 is None and sweeps is not None and field_mm is not None:
        trap = studio.Trap.swept(sweeps, field_mm, hours, flow)
    elif (read_mm2, sweeps, field_mm, hours, flow) == (None, None, None, 24, 10):
        trap = None
    else:
        raise PollenError("for a trap, give either --sweeps and --field-mm, or --read-mm2")
    with CommandProgress() as progress:
        finder = pipeline or studio.Studio.load(model)
        counts = progress.call(studio.detect, locals(), pipeline=finder)
        show(counts, as_json, None if counts else "No grain found")

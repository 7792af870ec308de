"""Detect, classify and count the grains in photographs of slides."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

from palynology.core.errors import OnError, note, raise_error, short_list
from palynology.core.picture import CORNERS, Picture, save_as_figure
from palynology.core.progress import OnProgress, no_progress
from palynology.core.taxa import UNKNOWN
from palynology.detection.counts import GRAINS_FOR_CLASSES, MIN_SHARE_READ, Trap, tally
from palynology.detection.detector import BUNDLED_THRESHOLD, Detector, check_threshold
from palynology.detection.duplicates import find_duplicates
from palynology.detection.pipeline import Pipeline
from palynology.io.archives import Sources
from palynology.io.files import AnyPath, Paths, unique_stems
from palynology.io.images import each_picture, header_of, images_in
from palynology.io.labels import Detection
from palynology.io.outputs import new_folder
from palynology.io.tables.csv_file import write_table
from palynology.morphometry.ruler import find_outline
from studio.api import Studio
from studio.plots.detections import overlay
from studio.progress import with_progress

_MAX_THREADS = 4  # Limits memory: each thread holds a large photograph.
_DETECTION_COLUMNS = ("file", *CORNERS, "confidence", "taxon", "taxon_confidence", "repeats")
_SHARE_COLUMNS = ("taxon", "count", "share", "share_low", "share_high")
_TRAP_COLUMNS = ("per_m3", "per_m3_low", "per_m3_high")


@with_progress
def detect(
    images: Paths,
    pipeline: AnyPath | Studio,
    output: AnyPath,
    *,
    threshold: float | None = None,
    um_per_px: float | None = None,
    honey: bool = False,
    trap: Trap | None = None,
    overwrite: bool = False,
    report: OnProgress = no_progress,
    skip: OnError = raise_error,
) -> Counter[str]:
    """Detect, classify and count the grains in photographs of slides.

    Args:
        images: Image files, folders or zips.
        pipeline: Folder from `retrain`, or a `Studio` to use its CNN with the bundled detector.
        output: Folder for detections.csv, counts.csv, summary.csv (images pooled) and overlays/.
        threshold: Minimum detection confidence, 0.005 to 1. Default: the pipeline's, or 0.6.
        um_per_px: Pixel size in µm; overrides the images' own scale.
        honey: Add Louveaux frequency classes to the summary. Warns below 300 grains.
        trap: Hirst trap settings, to add grains per m³ to the summary.

    Returns: Grains per taxon, commonest first. A grain photographed twice counts once.
    Raises: PollenError if the threshold is out of range, or an image or the pipeline is unreadable.
    """
    check_threshold(threshold)
    rows, counts, totals = [], [], Counter[str]()
    with Sources(skip) as sources:
        stems = unique_stems(images_in(sources.open_all(images)))
        folder = sources.enter_context(new_folder(output, overwrite, stems))
        find = _load_detector(pipeline, threshold)
        (folder / "overlays").mkdir()

        def examine(path: Path, picture: Picture) -> tuple[Path, list[Detection]]:
            found = find(picture)
            drawn = overlay(picture.pixels, found)
            save_as_figure(drawn, folder / "overlays" / f"{stems[path]}.jpg", quality=88)
            return path, found

        results = each_picture(
            examine, list(stems), "Detecting", report, sources.skip, um_per_px, _MAX_THREADS
        )
        examined = dict(results)
        boxes = {path: [one.box for one in found] for path, found in examined.items()}
        earlier = find_duplicates(boxes)
        for path, found in examined.items():
            file, header = {"file": sources.shown(path)}, header_of(path)
            for grain, first in zip(found, earlier[path], strict=True):
                box = dict(zip(CORNERS, header.in_file(grain.box), strict=True))
                rows.append(file | box | vars(grain) | {"repeats": first and sources.shown(first)})
                totals.update(() if first else [grain.taxon])
            image_counts = Counter(sorted(grain.taxon for grain in found))
            counts += [file | row for row in tally(image_counts) or [{"count": 0}]]
        duplicates = [f"{row['file']} repeats {row['repeats']}" for row in rows if row["repeats"]]
        if duplicates:
            listed = short_list(list(dict.fromkeys(duplicates)))
            note(f"one field was photographed twice, and its grains count once: {listed}")
        write_table(folder / "detections.csv", _DETECTION_COLUMNS, rows)
        write_table(folder / "counts.csv", ("file", *_SHARE_COLUMNS), counts)
        summary = [
            row | {"frequency_class": None} if row["taxon"] == UNKNOWN else row
            for row in tally(dict(totals.most_common()), trap)
        ]
        columns = _SHARE_COLUMNS + ("frequency_class",) * honey + _TRAP_COLUMNS * bool(trap)
        write_table(folder / "summary.csv", columns, summary)
    if honey and totals.total() < GRAINS_FOR_CLASSES:
        note(f"frequency classes need {GRAINS_FOR_CLASSES} grains, not {totals.total()}")
    if trap and trap.share_read < MIN_SHARE_READ:
        note(f"{trap.share_read:.1%} of the tape was read; the standard is {MIN_SHARE_READ:.0%}")
    return Counter(dict(totals.most_common()))


def _load_detector(
    pipeline: AnyPath | Studio, threshold: float | None
) -> Callable[[Picture], list[Detection]]:
    if isinstance(pipeline, Studio):
        threshold = threshold or BUNDLED_THRESHOLD
        return partial(_detect_and_classify, Detector.bundled(), pipeline, threshold)
    trained = Pipeline(Path(pipeline))
    return lambda picture: trained.detect(picture.pixels, threshold, picture.scale.um_per_px)


def _detect_and_classify(
    detector: Detector, lab: Studio, threshold: float, picture: Picture
) -> list[Detection]:
    found = []
    for x0, y0, x1, y1, confidence in detector.find(picture.pixels, threshold).tolist():
        box, taxon, probability = (x0, y0, x1, y1), UNKNOWN, None
        if lab.model.card.cnn_taxa:
            best = lab.classifier().names(picture, find_outline(picture.pixels, box))[0]
            taxon, probability = (best.taxon, best.confidence) if best.sure else (UNKNOWN, None)
        found.append(Detection(box, confidence, taxon, probability))
    return found

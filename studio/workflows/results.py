"""Typed rows and summaries that the workflows return."""

from typing import Any


class Record(dict[str, Any]):
    """A dict, for JSON and pandas, whose keys are also attributes. A missing one raises."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"{type(self).__name__} has {', '.join(self)}, but no {name}")
        return self[name]


class Measurement(Record):
    """A row from `measure_files`. It also has each field of `Traits`.

    Without a grain, those fields are None, except `unit` and perhaps `flag`.

    Attributes:
        file: Path of the image.
        found: Whether a grain was found.
        kind: Origin of the image, as in `Picture.kind`.
    """

    file: str
    found: bool
    kind: str


class Identification(Record):
    """A row from `identify_files`.

    Attributes:
        file: Path of the image.
        taxon: Predicted taxon, or "unknown" for no grain or an out-of-distribution one.
        confidence: Calibrated probability of `likeliest`, 0 to 1; None without a grain.
        likeliest: Most probable taxon, even if `taxon` is "unknown"; None without a grain.
        flag: Why the outline may not be one whole grain, as in `Traits.flag`, or None.
    """

    file: str
    taxon: str
    confidence: float | None
    likeliest: str | None
    flag: str | None


class ManifestRow(Record):
    """A row of the manifest.csv from `generate` or `project_files`.

    `generate` adds `seed`, `taxon` and `truncation`, or `latent` (a path). `project_files` adds
    `source` (a path), `fit` ("good" or "poor") and the `psnr_db`, `mismatch`, `diameter_error` and
    `fault` of `Projection`. An image without a grain has only `source` and `fit`, "no grain found".

    Attributes:
        file: Name of the PNG in the output folder.
        kind: Origin of the image, as in `Picture.kind`.
        model: ID of the model that rendered it.
    """

    file: str
    kind: str
    model: str


class ProducerPrediction(Record):
    """A row from `predict_pellets`.

    Attributes:
        file: Path of the photograph.
        producer: Most probable producer, or None without pellets.
        found: Whether pellets were found.
    """

    file: str
    producer: str | None
    found: bool


class ClassifierSummary(Record):
    """The result of `teach`.

    Attributes:
        method: "cnn", "dino" or "contour".
        taxa: Number of taxa.
        held_back: Number of grains held out for calibration.
        test: Only with test grains: their number (`grains`) and, from 0 to 1, `accuracy`,
            `macro_f1`, `calibration_error` and the share called `unknown`.
    """

    method: str
    taxa: int
    held_back: int
    test: dict[str, float]


class PipelineSummary(Record):
    """The result of `retrain`.

    Attributes:
        detector: The detector's YOLO layout.
        steps: Detector training steps taken.
        training_fields, synthetic_fields: Number of all training fields, and of synthetic ones.
        threshold: The pipeline's detection confidence threshold.
        threshold_from: "fixed", the split it was tuned on ("val" or "train"), or None if neither.
        val, test: Only if that split has fields: its `map50`, `map50_95`, `precision`, `recall`,
            `f1`, `taxon_accuracy` and other scores, from 0 to 1.
    """

    detector: str
    steps: int
    training_fields: int
    threshold: float
    val: dict[str, Any]
    test: dict[str, Any]


class Verdict(Record):
    """The result of `prove`. It also has the run's settings.

    Attributes:
        verdict: The conclusion in words.
        shortfall_closed: Gain in mAP@.5 from synthetic slides, as a share of 1 − the real arm's.
        gain_over: Gain in mAP@.5 over "real" and "copy_paste": `mean`, and 95% `low` and `high`.
        arms: For "real", "copy_paste" and "synthetic", each score's `mean` and `sd` over seeds.
        runs: For each arm, the scores of each seed.
    """

    verdict: str
    shortfall_closed: float
    arms: dict[str, Any]


class PelletSummary(Record):
    """The result of `train_pellets`, cross-validated with each sample wholly in one fold.

    Attributes:
        accuracy, macro_f1: Scores over photographs, 0 to 1.
        test_retest: Correlation of the producers' F1 between alternate photographs, or None.
        folds, photographs, samples: The number of each.
        producers: Producer names, in the order of `confusion`.
        confusion: Photograph counts; rows are true producers and columns predicted ones.
    """

    accuracy: float
    macro_f1: float
    producers: list[str]
    confusion: list[list[int]]

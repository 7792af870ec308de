"""Typed rows and summaries that the workflows return."""

from typing import Any


class Record(dict[str, Any]):
    """A result whose values are attributes. It is also a dict, which JSON and pandas accept."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"{type(self).__name__} has {', '.join(self)}, but no {name}")
        return self[name]


class Measurement(Record):
    """A row of `measure`: these, and each field of `Traits`, which is ``None`` without a grain."""

    file: str
    found: bool
    kind: str


class Identification(Record):
    """A row of `identify`: the file, the fields of `Naming`, and the `Traits.flag`."""

    file: str
    taxon: str
    confidence: float | None
    likeliest: str | None
    flag: str | None


class ManifestRow(Record):
    """A row of the ``manifest.csv`` that `generate` or `project` writes."""

    file: str
    kind: str
    model: str


class ProducerPrediction(Record):
    """The likeliest producer of a photograph's pellets, or ``None`` if none were found."""

    file: str
    producer: str | None
    found: bool


class ClassifierSummary(Record):
    """What `teach` did. ``test`` holds accuracy and other scores, if test grains were given."""

    method: str
    taxa: int
    held_back: int
    test: dict[str, float]


class PipelineSummary(Record):
    """What `retrain` did. ``val`` and ``test`` hold mAP and other scores, if there were fields."""

    detector: str
    steps: int
    training_fields: int
    threshold: float
    val: dict[str, Any]
    test: dict[str, Any]


class Verdict(Record):
    """What `prove` found. ``arms`` holds each training set's scores, as a mean and an SD."""

    verdict: str
    shortfall_closed: float
    arms: dict[str, Any]


class PelletSummary(Record):
    """Cross-validated scores of a pellet model. ``confusion`` has a row for each true producer."""

    accuracy: float
    macro_f1: float
    producers: list[str]
    confusion: list[list[int]]

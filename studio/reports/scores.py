"""A model's scores as data, as text and as an HTML report."""

import json
from dataclasses import dataclass
from pathlib import Path

import msgspec

from palynology.core.errors import PollenError
from palynology.core.picture import Pixels, contact_sheet
from palynology.io.files import AnyPath
from studio.reports.pages import embedded, write_page
from training.metrics.comparison import Metric

_TITLES = {
    "fid": "FID",
    "kid": "KID",
    "dino_distance": "Fréchet distance",
    "shape_distance": "Fréchet distance of outlines",
    "precision": "Precision",
    "recall": "Recall",
    "js_bits": "JS divergence, bits",
    "named_as_asked": "Named as asked",
}
_FORMATS = dict.fromkeys(("fid", "dino_distance", "shape_distance"), ".1f")
_FORMATS |= dict.fromkeys(("kid", "js_bits"), ".4f")


@dataclass(frozen=True)
class Memorisation:
    """Distances to the nearest real frame under rotation and flips: RMS, in 8-bit levels.

    Attributes:
        samples, median_distance: Number of samples, and their median distance.
        baseline: What they are compared with: "test frames" or "other real frames".
        baseline_count, baseline_median_distance: The same two figures for the baseline.
        share_close: Share of samples below the baseline's 5th percentile. Copying raises it.
    """

    samples: int
    median_distance: float
    baseline: str
    baseline_count: int
    baseline_median_distance: float
    share_close: float


@dataclass(frozen=True)
class TaxonScore:
    """One classifier's counts for one taxon.

    Attributes:
        taxon: The taxon's name.
        classifier: "cnn" (the model's) or "probe" (a linear probe on DINO features).
        real, generated: Real grains and samples classified as it. "probe" uses the real labels.
        asked: Samples conditioned on it.
        named_as_asked: Share of those classified as it; None if `asked` or `real` is zero.
    """

    taxon: str
    classifier: str
    real: int
    generated: int
    asked: int
    named_as_asked: float | None


@dataclass(frozen=True)
class Scores:
    """The result of `score`. Taxon scores use the model's CNN, or else a linear probe on DINO.

    Attributes:
        model: ID of the model.
        samples, real_frames: Numbers of images compared.
        fid, kid: Fréchet and kernel distances of Inception features; lower is better.
        fid_network, fid_is_standard: Their network, and whether it is that of published FIDs.
        dino_distance: Fréchet distance of DINO features.
        precision, recall: Fidelity and coverage in DINO features, 0 to 1.
        js_bits: Jensen–Shannon divergence of the taxon frequencies; None without a classifier.
        js_log_base, js_network: Its logarithm's base, 2, and its classifier.
        named_as_asked: Share of samples classified as their conditioning taxon, or None.
        figures: Every metric, each with its real-versus-real baseline.
        memorisation: Nearest-neighbour test for copies of the real frames.
        per_taxon: Counts for each classifier and taxon.
    """

    model: str
    samples: int
    real_frames: int
    fid: float
    fid_network: str
    fid_is_standard: bool
    kid: float
    dino_distance: float
    precision: float
    recall: float
    js_bits: float | None
    js_log_base: int
    js_network: str | None
    named_as_asked: float | None
    figures: list[Metric]
    memorisation: Memorisation
    per_taxon: list[TaxonScore]

    @classmethod
    def of(
        cls,
        model: str,
        standard: bool,
        figures: list[Metric],
        memorisation: Memorisation,
        per_taxon: list[TaxonScore],
    ) -> Scores:
        """Build the scores, taking each headline value from the first metric of its name.

        Args:
            model, figures, memorisation, per_taxon: As the attributes.
            standard: Whether FID and KID used the standard Inception weights.

        Returns: The `Scores`.
        """
        first = figures[0]
        values = {figure.name: figure.value for figure in reversed(figures)}
        return cls(
            model,
            first.samples,
            first.real_frames,
            values["fid"],
            first.network,
            standard,
            values["kid"],
            values["dino_distance"],
            values["precision"],
            values["recall"],
            values.get("js_bits"),
            2,
            next((figure.network for figure in figures if figure.name == "js_bits"), None),
            values.get("named_as_asked"),
            figures,
            memorisation,
            per_taxon,
        )

    @classmethod
    def read(cls, path: AnyPath) -> Scores:
        """Read saved scores.

        Args:
            path: A scores.json from `score`.

        Returns: The `Scores`.
        Raises: PollenError if the file is missing or invalid.
        """
        try:
            return msgspec.convert(json.loads(Path(path).read_bytes()), cls)
        except OSError, ValueError, msgspec.ValidationError:
            raise PollenError(f"{path}: not the scores that `score` writes") from None

    @property
    def table(self) -> list[list[str]]:
        """The metrics as rows of text, with the headings first."""
        half = f"{self.figures[0].baseline_count:,} v {self.figures[0].baseline_count:,}"
        whole = f"{self.samples:,} samples v {self.real_frames:,} real"
        rows = [["", "Network", whole, f"samples v real, {half}", f"real v real, {half}"]]
        for figure in self.figures:
            title = _TITLES[figure.name]
            if figure.name in ("fid", "kid") and not self.fid_is_standard:
                title += ", not standard weights"
            values = (figure.value, figure.samples_vs_real, figure.real_vs_real)
            rows.append([title, figure.network, *(_text(figure.name, value) for value in values)])
        return rows

    @property
    def on_copying(self) -> str:
        """The memorisation result in words."""
        copying = self.memorisation
        return (
            "The nearest real frame, at any turn or flip, is a median"
            f" {copying.median_distance:.1f} levels (RMS, of 255) from"
            f" {copying.samples:,} samples, and"
            f" {copying.baseline_median_distance:.1f} from {copying.baseline_count:,}"
            f" {copying.baseline}. {copying.share_close:.1%} of samples are as close as the closest"
            " 5% of those."
        )

    def __str__(self) -> str:
        table = self.table
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in table]
        return "\n".join([f"Model {self.model}", *lines, self.on_copying])


def _text(name: str, value: float | None) -> str:
    return "–" if value is None else format(value, _FORMATS.get(name, ".1%"))


def write_report(
    path: Path, scores: Scores, samples: Pixels, suspects: Pixels, originals: Pixels
) -> None:
    sheet = embedded(contact_sheet(samples, 12))
    pairs = embedded(contact_sheet([*suspects, *originals], len(suspects)))
    write_page(path, "scores.html", scores=scores, samples=sheet, pairs=pairs)

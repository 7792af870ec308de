"""The verdict and the report of `prove`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import t as student

from palynology.core.picture import contact_sheet
from palynology.io.images import read_image
from studio.reports.pages import embedded, write_page

ARMS = {
    "real": "Real, with ordinary augmentation",
    "copy_paste": "Real and copy-pasted real grains",
    "synthetic": "Real and synthetic",
}
_SCORES = {
    "map50": "mAP@.5",
    "map50_95": "mAP@.5:.95",
    "ap50": "AP@.5, any taxon",
    "f1": "F1, any taxon",
    "taxon_accuracy": "Taxon accuracy",
}
_EFFECTS = {-1: "made the pipeline worse", 0: "made no clear difference", 1: "helped"}
_RANKS = {-1: "worse than", 0: "not clearly different from", 1: "better than"}
Runs = Mapping[str, Sequence[Mapping[str, Any]]]  # For each arm, the scores of each seed.


def verdict_of(runs: Runs) -> dict[str, Any]:
    """Compare the arms. A difference is clear if its 95% interval over seeds excludes zero."""
    values = {
        arm: {name: np.array([run[name] or 0 for run in runs[arm]]) for name in _SCORES}
        for arm in ARMS
    }
    real, pasted, synthetic = (values[arm]["map50"] for arm in ARMS)
    gains = {"real": _gain(synthetic, real), "copy_paste": _gain(synthetic, pasted)}
    closed = float((synthetic.mean() - real.mean()) / max(1e-9, 1 - real.mean()))
    helped, rank = _EFFECTS[_sign(gains["real"])], _RANKS[_sign(gains["copy_paste"])]
    change = f"{'closes' if closed >= 0 else 'widens'} the shortfall by {abs(closed):.0%}"
    return {
        "verdict": (
            f"Synthetic slides {helped}: mAP@.5 is {_text(synthetic)} with them and {_text(real)} "
            f"without, which {change}. "
            f"They were {rank} copy-pasting real grains ({_text(pasted)}). "
            f"Each figure is the mean ± SD of {len(real)} seeds."
        ),
        "shortfall_closed": closed,
        "gain_over": gains,
        "arms": {
            arm: {name: {"mean": one.mean(), "sd": one.std(ddof=1)} for name, one in scores.items()}
            for arm, scores in values.items()
        },
    }


def _gain(ours: np.ndarray, theirs: np.ndarray) -> dict[str, float]:
    error = np.sqrt((ours.var(ddof=1) + theirs.var(ddof=1)) / len(ours))
    mean, margin = ours.mean() - theirs.mean(), error * student.ppf(0.975, 2 * len(ours) - 2)
    return {"mean": float(mean), "low": float(mean - margin), "high": float(mean + margin)}


def _sign(gain: Mapping[str, float]) -> int:
    return (gain["low"] > 0) - (gain["high"] < 0)


def _text(values: np.ndarray) -> str:
    return f"{values.mean():.3f} ± {values.std(ddof=1):.3f}"


def write_report(path: Path, result: Mapping[str, Any], slides: Sequence[Path]) -> None:
    sheet = embedded(contact_sheet([read_image(slide).pixels for slide in slides], 3), "JPEG")
    write_page(path, "proof.html", result=result, arms=ARMS, scores=_SCORES, slides=sheet)

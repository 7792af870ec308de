"""Recognising the studio's own outputs among a user's images, so that no grain counts twice."""

from collections.abc import Set
from pathlib import Path

FIGURE = "pollen-studio figure"  # A tag in the metadata of every image meant only for display.
_TAGGABLE, _HEAD_BYTES = (".png", ".jpg", ".gif"), 1200  # The tag is in the first bytes.
# Names of figure files and folders, each with a sibling file that shows the studio wrote it.
_FIGURES = {
    "overlays": "detections.csv",
    "masks": "report.html",
    "figures": "manifest.csv",
    "samples": "model.json",
    "samples.png": "scores.json",
    "contact-sheet.png": "framing.json",
}


def is_figure(path: Path, beside: Set[str]) -> bool:
    """Return whether the studio wrote ``path`` as a figure. ``beside`` names its siblings."""
    if _FIGURES.get(path.name) in beside:
        return True
    if path.suffix.lower() not in _TAGGABLE:
        return False
    try:
        with path.open("rb", buffering=0) as file:
            return FIGURE.encode() in file.read(_HEAD_BYTES)
    except OSError:  # The image reader reports the error later.
        return False


def is_derived(path: Path, beside: Set[str]) -> bool:
    """Return whether ``path`` duplicates other images' grains: a projection or a frames folder."""
    if path.suffix not in (".png", ".npz"):
        return path.name == "images" and "framing.json" in beside
    stem = path.stem.removesuffix(".target")
    return {f"{stem}.npz", f"{stem}.target.png"} <= beside

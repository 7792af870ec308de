"""Knowing the studio's own outputs among a user's images, where they would count a second time."""

from collections.abc import Set
from pathlib import Path

FIGURE = "pollen-studio figure"  # In the metadata of every picture that is only for looking at.
_MARKABLE, _START = (".png", ".jpg", ".gif"), 1200  # The mark lies within so many bytes.
# Folders and files of figures, each with a file that lies beside it if the studio wrote it.
_FIGURES = {
    "overlays": "detections.csv",
    "masks": "report.html",
    "figures": "manifest.csv",
    "samples": "model.json",
    "samples.png": "scores.json",
    "contact-sheet.png": "framing.json",
}


def is_figure(path: Path, beside: Set[str]) -> bool:
    """``beside`` holds the names in its folder."""
    if _FIGURES.get(path.name) in beside:
        return True
    if path.suffix.lower() not in _MARKABLE:
        return False
    try:
        with path.open("rb", buffering=0) as file:
            return FIGURE.encode() in file.read(_START)
    except OSError:  # Its reader will say so.
        return False


def is_derived(path: Path, beside: Set[str]) -> bool:
    """Whether it shows grains of other images again: a projection, or a folder of frames."""
    if path.suffix not in (".png", ".npz"):
        return path.name == "images" and "framing.json" in beside
    stem = path.stem.removesuffix(".target")
    return {f"{stem}.npz", f"{stem}.target.png"} <= beside

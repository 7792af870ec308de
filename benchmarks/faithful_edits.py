"""Measure whether edits keep a real grain's identity, and whether new spines look real.

python -m benchmarks.faithful_edits DIR --probe TRAIN [--model MODEL]

DIR is the output of `benchmarks.projection`; contact sheets are written to it. A DINOv2 probe,
fitted to TRAIN at 256 px, names each grain before and after each edit.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.lpips import Lpips
from palynology.core.errors import raise_error
from palynology.core.image_stack import spaced
from palynology.core.picture import Pixels, contact_sheet, resized
from palynology.core.progress import no_progress
from palynology.nn.feature_extractor import FeatureExtractor
from palynology.nn.tensors import map_per_core
from studio import Edit, Latent, Latents, Studio
from studio.workflows.prepare import frames_of
from studio.workflows.score import feature_cache
from training.data.framing_law import Framing
from training.metrics.comparison import linear_probe

EDITS = (("size", "+25%"), ("size", "-25%"), ("round", "-1sd"), ("spike", "+1sd"))
SIDE = 256


def sharp_framing(lab: Studio) -> Framing:
    """Return the model's framing law at `SIDE` px."""
    own = lab.model.card.framing
    return replace(own, resolution=SIDE, largest_px=own.largest_px * SIDE / own.resolution)


def framed(lab: Studio, grains: Sequence[Latent]) -> Pixels:
    """Frame each latent's picture as the real grains are framed."""
    framing = sharp_framing(lab)
    return np.stack(
        [framing.frame(one.picture, one.outline).pixels for one in grains if one.outline]
    )


def there_and_back(lab: Studio, trait: str, target: str, grain: Latent) -> tuple[Edit, Latent]:
    there = lab.try_edit(grain, **{trait: target})  # type: ignore[arg-type]
    back = lab.try_edit(there.latent, **{trait: there.before[trait]}).latent  # type: ignore[arg-type]
    _ = there.latent.outline, back.picture  # Drawn here, while every core is at work.
    return there, back


def round_trip_lpips(lpips: Lpips, grain: Latent, back: Latent) -> float:
    """Compare at `SIDE` px, or at the photograph's resolution if that is lower."""
    side = len(grain.picture.pixels)
    margin = (len(back.picture.pixels) - side) // 2
    pair = grain.picture.pixels, back.picture.pixels[margin:, margin:][:side, :side]
    return float(
        lpips.between(*(torch.tensor(resized(one, min(1, SIDE / side)))[None] for one in pair))
    )


def measure(lab: Studio, grains: Latents, probe: Any, folder: Path, round_trips: int) -> None:
    dino, lpips, originals = FeatureExtractor.dino(), Lpips(), framed(lab, grains)
    names, columns = probe.predict(dino(originals)), [originals]
    for trait, target in EDITS:
        results = map_per_core(
            partial(there_and_back, lab, trait, target), grains, lab.model.device
        )
        edits = [edit for edit, _ in results]
        columns.append(framed(lab, [edit.latent for edit in edits]))
        same = np.mean(probe.predict(dino(columns[-1])) == names)
        reached = np.mean([edit.reached[trait] for edit in edits])
        held = np.mean([not any("held" in note for note in edit.notes) for edit in edits])
        rows = spaced(len(grains), round_trips)
        gaps = [round_trip_lpips(lpips, grains[row], results[row][1]) for row in rows]
        print(
            f"{trait} {target}: same taxon {same:.1%}, reached {reached:.1%}, held {held:.1%}; "
            f"LPIPS there and back: median {np.median(gaps):.3f}, "
            f"within 0.05 {np.mean(np.less(gaps, 0.05)):.1%} of {len(gaps)}",
            flush=True,
        )
    tiles = [column[row] for row in spaced(len(grains), 16) for column in columns]
    contact_sheet(tiles, 2 * len(columns)).save(folder / "faithful-edits.png")


def main(options: argparse.Namespace) -> None:
    lab = Studio.load(options.model)
    real = frames_of(options.probe, sharp_framing(lab), None, no_progress, raise_error)
    features = FeatureExtractor.dino().cached(real.pixels, feature_cache(), "")
    probe, grains = (
        linear_probe().fit(features, real.labels),
        lab.batch(options.folder / "latents.npz"),
    )
    measure(lab, grains, probe, options.folder, options.round_trips)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--probe", type=Path, required=True)
    parser.add_argument("--round-trips", type=int, default=60, help="how many to score by LPIPS")
    parser.add_argument("--model", default="bundled")
    main(parser.parse_args())

"""Measure whether edits keep a real grain's identity, and whether new spines look real.

python -m benchmarks.faithful_edits DIR... --probe TRAIN [--model MODEL]

Each DIR is the output of `benchmarks.projection`; contact sheets are written to it. A DINOv2 probe,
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
from scipy.ndimage import rotate

from benchmarks.lpips import Lpips
from palynology.core.errors import raise_error
from palynology.core.image_stack import spaced
from palynology.core.picture import Pixels, contact_sheet, resized, with_side
from palynology.core.progress import no_progress
from palynology.nn.feature_extractor import FeatureExtractor
from palynology.nn.tensors import map_per_core
from studio import Edit, Latent, Latents, Studio
from studio.workflows.prepare import frames_of
from studio.workflows.score import feature_cache
from training.data.framing_law import Framing
from training.metrics.comparison import linear_probe

EDITS = (("size", "+25%"), ("size", "-25%"), ("round", "-1sd"), ("spike", "+1sd"))
INVERSE = {"+25%": "-20%", "-25%": "+33.33%", "-1sd": "+1sd", "+1sd": "-1sd"}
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


def edited(lab: Studio, trait: str, target: str | float, grain: Latent) -> Edit:
    edit = lab.try_edit(grain, **{trait: target})  # type: ignore[arg-type]
    _ = edit.latent.outline  # Found here, while every core is at work.
    return edit


def round_trip_lpips(lpips: Lpips, grain: Latent, back: Latent) -> float:
    """Compare at `SIDE` px, or at the photograph's resolution if that is lower."""
    side = len(grain.picture.pixels)
    pair = grain.picture.pixels, with_side(back.picture.pixels, side)
    return float(
        lpips.between(*(torch.tensor(resized(one, min(1, SIDE / side)))[None] for one in pair))
    )


def measure(lab: Studio, grains: Latents, probe: Any, folder: Path, round_trips: int) -> None:
    dino, lpips, originals = FeatureExtractor.dino(), Lpips(), framed(lab, grains)
    names, columns = probe.predict(dino(originals)), [originals]
    for trait, target in EDITS:
        edits = map_per_core(partial(edited, lab, trait, target), grains, lab.model.device)
        columns.append(framed(lab, [edit.latent for edit in edits]))
        same = np.mean(probe.predict(dino(columns[-1])) == names)
        reached = np.mean([edit.reached[trait] for edit in edits])
        held = np.mean([not any("held" in note for note in edit.notes) for edit in edits])
        rows = spaced(len(grains), round_trips)
        backs = {row: edited(lab, trait, INVERSE[target], edits[row].latent) for row in rows}
        gaps = [round_trip_lpips(lpips, grains[row], backs[row].latent) for row in rows]
        print(
            f"{trait} {target}: same taxon {same:.1%}, reached {reached:.1%}, held {held:.1%}; "
            f"LPIPS there and back: median {np.median(gaps):.3f}, "
            f"within 0.05 {np.mean(np.less(gaps, 0.05)):.1%} of {len(gaps)}",
            flush=True,
        )
    tiles = [column[row] for row in spaced(len(grains), 16) for column in columns]
    contact_sheet(tiles, 2 * len(columns)).save(folder / "faithful-edits.png")


def turned_copies(lab: Studio, grains: Latents, count: int) -> None:
    """Project some grains again after a random turn, and compare each with its copy."""
    rng, some = np.random.default_rng(0), Latents(grains[row] for row in spaced(len(grains), count))
    pictures = [
        replace(one, pixels=rotate(one.pixels, rng.uniform(0, 360), reshape=False, mode="nearest"))
        for one in some.pictures
    ]
    pairs = [(one, fit.latent) for one, fit in zip(some, lab.fit(pictures), strict=True) if fit]
    ws, apart, nearest, errors = grains.w, [], [], []
    for one, copy in pairs:
        gap, others = (
            np.linalg.norm(one.w - copy.w),
            np.sort(np.linalg.norm(ws - one.w, axis=(1, 2)))[1:],
        )
        apart.append(gap / np.median(others))
        nearest.append(gap < others[0])
        mean = (one + copy) / 2
        sizes = [
            grain.traits.diameter if grain.traits else 0
            for grain in (one, mean, mean.without_photograph)
        ]
        errors.append(np.abs(np.divide(sizes[1:], sizes[0]) - 1))
    carried, alone = np.median(errors, axis=0)
    print(
        f"turned copies: {np.median(apart):.0%} as far in w as another grain, and the nearest in "
        f"{sum(nearest)} of {len(pairs)}; their mean's size is off by {carried:.1%}, "
        f"or {alone:.1%} from w alone"
    )


def main(options: argparse.Namespace) -> None:
    lab = Studio.load(options.model)
    real = frames_of(options.probe, sharp_framing(lab), None, no_progress, raise_error)
    features = FeatureExtractor.dino().cached(real.pixels, feature_cache(), "")
    probe = linear_probe().fit(features, real.labels)
    for folder in options.folders:
        grains = lab.batch(folder / "latents.npz")
        print(f"{folder}: {len(grains)} grains")
        measure(lab, grains, probe, folder, options.round_trips)
        turned_copies(lab, grains, options.turned)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--probe", type=Path, required=True)
    parser.add_argument("--round-trips", type=int, default=30, help="how many to score by LPIPS")
    parser.add_argument("--turned", type=int, default=12, help="how many to project again")
    parser.add_argument("--model", default="bundled")
    main(parser.parse_args())

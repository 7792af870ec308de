"""Measure how real sharp samples and added spines look, by the DINOv2 distance at 256 px.

python -m benchmarks.realism TRAIN [--samples 2000] [--projected DIR] [--model MODEL]

TRAIN holds the real grains. DIR is the output of `benchmarks.projection`: its smooth grains are
made as spiny as real spiny ones, and a contact sheet of them is written to it.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.faithful_edits import SIDE, framed, sharp_framing
from palynology.core.errors import raise_error
from palynology.core.picture import Floats, Picture, Pixels, contact_sheet
from palynology.core.progress import no_progress
from palynology.nn.feature_extractor import FeatureExtractor
from palynology.nn.tensors import map_per_core
from studio import Latents, Studio
from studio.workflows.prepare import frames_of
from studio.workflows.score import feature_cache
from training.metrics.distances import frechet_distance

SPINY = 0.7  # The least spike of a real grain that counts as spiny.


def bicubic(frames: list[Picture]) -> Pixels:
    images = (Image.fromarray(frame.pixels) for frame in frames)
    return np.stack(
        [np.array(image.resize((SIDE, SIDE), Image.Resampling.BICUBIC)) for image in images]
    )


def report(real: Floats, sets: dict[str, Pixels]) -> None:
    dino = FeatureExtractor.dino()
    for name, images in sets.items():
        distance = frechet_distance(real, dino.cached(images, feature_cache(), ""))
        print(f"{name}: {distance:.1f} ({len(images)} against {len(real)})", flush=True)


def spines(lab: Studio, grains: Latents, real: Floats, spikes: Floats, folder: Path) -> None:
    smooth = Latents(one for one in grains if one.traits and one.traits.spike < 0.1)
    jobs = list(zip(smooth, np.random.default_rng(0).choice(spikes, len(smooth)), strict=True))
    edits = map_per_core(lambda job: lab.try_edit(job[0], spike=job[1]), jobs, lab.model.device)
    spiny = Latents(edit.latent for edit in edits)
    sets = {"smooth grains": framed(lab, smooth), "with learned spines": framed(lab, spiny)}
    contact_sheet(sets["with learned spines"][:: 1 + len(spiny) // 36], 6).save(
        folder / "spines.png"
    )
    report(real, sets | {"their frames, with the spine layer's cones": bicubic(spiny.frames)})


def main(options: argparse.Namespace) -> None:
    lab = Studio.load(options.model)
    frames = frames_of(options.train, sharp_framing(lab), None, no_progress, raise_error)
    real = FeatureExtractor.dino().cached(frames.pixels, feature_cache(), "")
    if samples := lab.samples(range(options.samples)):
        sharp = np.stack([picture.pixels for picture in samples.pictures])
        report(real, {"samples, bicubic": bicubic(samples.frames), "samples, sharp": sharp})
    if options.projected:
        spikes, grains = (
            np.array(frames.traits["spike"]),
            lab.batch(options.projected / "latents.npz"),
        )
        spines(lab, grains, real[spikes > SPINY], spikes[spikes > SPINY], options.projected)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("--samples", type=int, default=2000)
    parser.add_argument("--projected", type=Path)
    parser.add_argument("--model", default="bundled")
    main(parser.parse_args())

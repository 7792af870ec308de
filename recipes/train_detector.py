"""Train the bundled detector, on nothing but slides of the bundled generator's grains.

python -m recipes.train_detector OUTPUT.safetensors [--steps 5000] [--slides 5000]

Grains are drawn once and used on many slides, which leaves the time for training.
"""

import argparse
from pathlib import Path

import numpy as np

from palynology.core.budget import Budget
from palynology.core.progress import track
from palynology.detection.detector import BUNDLED_LAYOUT
from palynology.detection.patches import Patches
from palynology.detection.train_detector import BATCH, new_detector, train_detector
from palynology.nn.tensors import save_weights
from palynology.slides.composition import Cutout, compose
from studio.cli.console import CommandProgress
from studio.model.folder import Model
from studio.synthetic.sampler import Sampler

_POOL, _SIDE = 48, 416  # Grains per taxon, and a slide's side in px.


def main(output: Path, steps: int, slides: int) -> None:
    model, rng, patches = Model(), np.random.default_rng(0), Patches()
    sampler = Sampler(model, outlines=True, ranges={})
    with CommandProgress() as progress:
        pool = [
            [
                Cutout(one.picture, one.outline, "grain")
                for one in sampler.draw([label] * _POOL, rng)[0]
                if one.outline
            ]
            for label in track(range(len(model.taxa)), "Drawing grains", progress.report)
        ]
        for _ in track(range(slides), "Composing slides", progress.report):
            width = np.exp(np.log(13) + np.log(140 / 13) * rng.random() ** 1.4)
            count = np.clip(0.35 * (_SIDE / width) ** 2 * rng.uniform(0.03, 1) ** 2, 1, 80)
            taxa = rng.choice(len(pool), rng.choice([1, 1, 2, 3, 5]))
            grains = [pool[label][rng.integers(_POOL)] for label in rng.choice(taxa, int(count))]
            picture, annotations = compose(grains, _SIDE, rng, grain_px=width)
            # A tenth are grey, and some of those are bright grains in a dark field.
            pixels, kind = picture.pixels, rng.random()
            if kind < 0.1:
                grey = pixels.mean(2, keepdims=True).repeat(3, 2)
                dark = 1.6 * np.abs(np.median(grey) - grey) * (grey > 20)
                pixels = (grey if kind < 0.06 else dark.clip(0, 255)).astype(np.uint8)
            patches.add(pixels, annotations, 1)
        network = new_detector(BUNDLED_LAYOUT, 0, {})
        train_detector(network, [patches], Budget(images=steps * BATCH), 0, report=progress.report)
    save_weights(network, output)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument("--slides", type=int, default=5000)
    main(**vars(parser.parse_args()))

"""Measure how closely the drawings from w alone match their originals.

python -m benchmarks.projection SOURCE -o DIR [--probe TRAIN] [--most N] [--model MODEL]

SOURCE holds grains that the model never saw. With TRAIN, a DINOv2 probe fitted to it classifies
each framed original and its reconstruction. A contact sheet and `latents.npz` are written to DIR.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.lpips import Lpips
from palynology.core.errors import raise_error
from palynology.core.image_stack import spaced
from palynology.core.picture import Picture, Pixels, contact_sheet
from palynology.core.progress import no_progress
from palynology.io.collection import Specimen, list_specimens
from palynology.io.images import read_image
from palynology.nn.feature_extractor import FeatureExtractor
from studio import Latents, Projection, Studio
from studio.workflows.prepare import frames_of
from studio.workflows.score import feature_cache
from training.metrics.comparison import linear_probe


def crop(specimen: Specimen) -> Picture:
    """Read a specimen. If it has a box, crop to that with a margin, as a user would."""
    picture = read_image(specimen.path)
    if specimen.box is None:
        return picture
    x0, y0, x1, y1 = specimen.box
    margin = 0.15 * max(x1 - x0, y1 - y0)
    rows = slice(max(0, int(y0 - margin)), int(y1 + margin))
    columns = slice(max(0, int(x0 - margin)), int(x1 + margin))
    return Picture(picture.pixels[rows, columns].copy(), picture.scale)


def same_taxon(lab: Studio, train: Path, originals: Pixels, rebuilt: Pixels) -> float:
    """Return the share of reconstructions that a DINOv2 probe classifies like their originals."""
    frames = frames_of(train, lab.model.card.framing, None, no_progress, raise_error)
    dino = FeatureExtractor.dino()
    probe = linear_probe().fit(dino.cached(frames.pixels, feature_cache(), ""), frames.labels)
    return float(np.mean(probe.predict(dino(originals)) == probe.predict(dino(rebuilt))))


def report(fits: list[Projection], originals: Pixels, rebuilt: Pixels) -> None:
    errors = [1 if fit.diameter_error is None else abs(fit.diameter_error) for fit in fits]
    spikes = [(fit.original.spike, fit.rebuilt.spike if fit.rebuilt else 0) for fit in fits]
    lpips = Lpips()
    pairs = zip(torch.tensor(originals).split(2), torch.tensor(rebuilt).split(2), strict=True)
    print(f"median PSNR {np.median([fit.psnr_db for fit in fits]):.1f} dB")
    print(f"mean LPIPS {torch.cat([lpips.between(*pair) for pair in pairs]).mean():.3f}")
    within = np.mean(np.less(errors, 0.03))
    print(f"diameter error: median {np.median(errors):.2%}, within 3% {within:.1%}")
    print(f"spike r {np.corrcoef(np.transpose(spikes))[0, 1]:.3f}")
    exact = sum(np.array_equal(fit.latent.picture.pixels, fit.target.pixels) for fit in fits)
    print(
        f"with the photograph: {exact} equal it, and {sum(fit.poor for fit in fits)} fits are poor"
    )
    print(f"w alone: {sum(fit.without_photograph.poor for fit in fits)} fits are poor", flush=True)


def main(options: argparse.Namespace) -> None:
    lab, specimens = Studio.load(options.model), list_specimens(options.source)
    pictures = [crop(specimens[row]) for row in spaced(len(specimens), options.most)]
    start = time.perf_counter()
    fits = [fit for fit in lab.fit(pictures) if fit]
    seconds = (time.perf_counter() - start) / len(pictures)
    print(f"projected {len(fits)} of {len(pictures)}, in {seconds:.2f} s each as a batch")
    latents = Latents(fit.latent for fit in fits)
    originals = np.stack([fit.frame.pixels for fit in fits])
    rebuilt = np.stack([frame.pixels for frame in latents.frames])
    options.output.mkdir(exist_ok=True)
    latents.save(options.output / "latents.npz")
    tiles = [tile for row in spaced(len(fits), 73) for tile in (originals[row], rebuilt[row])]
    contact_sheet(tiles, 14).save(options.output / "projections.png")
    report(fits, originals, rebuilt)
    if options.probe:
        print(f"same taxon by the probe {same_taxon(lab, options.probe, originals, rebuilt):.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--probe", type=Path)
    parser.add_argument("--most", type=int, default=1000)
    parser.add_argument("--model", default="bundled")
    main(parser.parse_args())

"""Compare projection with stylegan2-ada-pytorch's, on the same generator and frames.

python -m benchmarks.peer_projection CHECKOUT SOURCE [--grains 3] [--sheet X.png]

CHECKOUT needs `imageio`. Our time includes outlining and framing the photograph, and judging
the fit. Theirs does not.
"""

import argparse
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from benchmarks.lpips import Lpips
from benchmarks.peer import run_peer
from palynology.core.picture import contact_sheet
from palynology.io.files import find_images, weights_path
from palynology.io.images import read_image
from studio import Projection, Studio
from training.networks.nvidia_snapshot import prefixes


def main(options: argparse.Namespace, scratch: Path) -> None:
    lab, files, seconds = Studio.load(options.model), find_images(options.source), list[float]()
    lab.preview(files[0])
    fits: list[Projection] = []
    for place in (np.arange(options.grains) + 0.5) / options.grains:
        start = time.perf_counter()
        fits += filter(None, lab.fit([read_image(files[int(place * len(files))])]))
        seconds.append(time.perf_counter() - start)
    frames, shape = np.stack([fit.frame.pixels for fit in fits]), lab.model.card.architecture
    np.save(scratch / "frames.npy", frames)
    peer = run_peer(
        task="project",
        checkout=options.checkout,
        shape=asdict(shape),
        prefixes=prefixes(shape),
        weights=weights_path(lab.model.folder, "generator"),
        frames=scratch / "frames.npy",
        images=scratch / "images.npy",
        steps=1000,
    )["seconds"]
    ours, theirs = np.median(seconds), np.median(peer)
    print(f"{lab.model.device}, {torch.get_num_threads()} threads")
    print(f"Seconds a grain: ours {ours:.2f}, theirs {theirs:.1f}, ratio {theirs / ours:.0f}")
    saved, noisy = np.load(scratch / "images.npy").swapaxes(0, 1)
    drawn, lpips = np.stack([fit.latent.frame.pixels for fit in fits]), Lpips()
    for name, images in (("ours", drawn), ("theirs", saved), ("theirs with its noise", noisy)):
        each = lpips.between(torch.tensor(frames), torch.tensor(images)).numpy()
        print(f"LPIPS, {name}: {each.mean():.3f} {each.round(3)}")
    if options.sheet:
        contact_sheet([*frames, *drawn, *saved, *noisy], len(frames)).save(options.sheet)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("source", type=Path)
    parser.add_argument("--grains", type=int, default=3)
    parser.add_argument("--model", default="bundled")
    parser.add_argument(
        "--sheet", type=Path, help="rows: original, ours, theirs, theirs with noise"
    )
    with tempfile.TemporaryDirectory() as folder:
        main(parser.parse_args(), Path(folder))

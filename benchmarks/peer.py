"""Training and generation beside stylegan2-ada-pytorch, on a GPU if there is one.

python -m benchmarks.peer CHECKOUT FRAMES [--minutes 5] [--width 32] [--samples 500]

CHECKOUT is a copy of that program, and FRAMES a prepared dataset. Each trains the same size of
generator from scratch, at the same batch size, for the same time. Its default is `--width 128`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from palynology.budget import Budget
from palynology.checkpoints import Checkpoint
from palynology.features import Features
from palynology.images import Floats, contact_sheet
from palynology.tensors import best_device, channels_last
from palynology.trunk import Trunk
from studio.building import architecture_for
from studio.model import Model
from training import loop
from training.dataset import Frames, load_frames
from training.drawing import draw
from training.generator import Generator
from training.nvidia import read_snapshot
from training.scores import frechet_distance
from training.trainer import Networks, Recipe, Trainer


def ask_peer(**job: Any) -> dict[str, float]:
    script = Path(__file__).with_name("peer_side.py")
    command = [sys.executable, "-I", str(script), json.dumps(job, default=str)]
    answer = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return dict(json.loads(answer.splitlines()[-1]))


@torch.no_grad()
def latents(generator: Generator, frames: Frames, count: int) -> Floats:
    labels = np.random.default_rng(0).choice(frames.labels, count)
    z = generator.z_from_seeds(list(range(count)))
    w = generator.mapping(z, torch.tensor(labels, device=z.device))
    return generator.per_layer(w).cpu().numpy()


def compare(name: str, ours: float, theirs: float) -> None:
    print(f"{name}: ours {ours:.2f}, theirs {theirs:.2f}, ratio {ours / theirs:.2f}", flush=True)


def main(options: argparse.Namespace, scratch: Path) -> None:
    frames, device = load_frames(options.frames), best_device()
    shape, recipe = architecture_for(frames, options.width), Recipe.on(device, options.batch)
    print(f"{device}, {torch.get_num_threads()} threads, batch {recipe.batch}, {shape}")
    files = {name: scratch / f"{name}.npy" for name in ("latents", "images")}
    files |= {"frames": scratch / "frames.npz", "snapshot": scratch / "snapshot.pkl"}
    np.savez(files["frames"], pixels=frames.pixels[:], labels=frames.labels)
    job = {"checkout": options.checkout.resolve(), "shape": asdict(shape), **files}

    peer = ask_peer(task="train", batch=recipe.batch, seconds=options.minutes * 60, **job)
    torch.manual_seed(0)
    trainer = Trainer(Networks(shape), Model().load(Trunk(), "trunk"), recipe, device)
    budget, start = Budget(options.minutes * 60), time.perf_counter()
    loop.run(
        trainer, frames.pixels, frames.labels, budget, Checkpoint(scratch / "checkpoint", b"0")
    )
    seconds = time.perf_counter() - start  # With warm-up, sample sheets and checkpoints.
    compare("Training, seconds", seconds, peer["seconds"])
    compare("Training, images/s", trainer.images_seen / seconds, peer["images_per_s"])

    theirs = read_snapshot(files["snapshot"])
    channels_last(theirs).to(device)
    ws = latents(theirs, frames, 2048 // options.width if device.type == "cpu" else 4096)
    np.save(files["latents"], ws)
    speed = ask_peer(task="generate", **job)["images_per_s"]
    draw(theirs, ws)
    start = time.perf_counter()
    images = draw(theirs, ws)
    compare("Generation, images/s", len(ws) / (time.perf_counter() - start), speed)
    print(
        f"They differ by at most {np.abs(images - np.load(files['images']).astype(int)).max()}/255"
    )

    if options.samples:
        dino, generators = Features.dino(), (trainer.networks.average, theirs)
        rows = np.random.default_rng(0).permutation(len(frames.labels))[: options.samples]
        real = dino(frames.pixels[rows])
        drawn = [draw(one, latents(one, frames, options.samples)) for one in generators]
        distances = [frechet_distance(real, dino(samples)) for samples in drawn]
        compare(f"DINOv2 distance, {options.samples} v {len(rows)}", *distances)
        if options.sheet:
            contact_sheet([*drawn[0][:24], *drawn[1][:24]], 12).save(options.sheet)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("frames", type=Path)
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--width", type=int, default=32)
    parser.add_argument("--batch", type=int)
    parser.add_argument("--samples", type=int, default=500, help="0 leaves out DINOv2")
    parser.add_argument("--sheet", type=Path, help="a PNG of our samples above theirs")
    with tempfile.TemporaryDirectory() as folder:
        main(parser.parse_args(), Path(folder))

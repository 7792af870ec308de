"""Compare training and generation with stylegan2-ada-pytorch, on a GPU if there is one.

python -m benchmarks.peer CHECKOUT FRAMES [--minutes 5] [--width 32] [--samples 500]

CHECKOUT is a copy of that program, and FRAMES a prepared dataset. Both train a generator of the
same size from scratch, with the same batch size and time. That program's default is `--width 128`.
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

from palynology.core.budget import Budget
from palynology.core.picture import Floats, contact_sheet
from palynology.nn.checkpoints import Checkpoint
from palynology.nn.devices import best_device
from palynology.nn.feature_extractor import FeatureExtractor
from palynology.nn.tensors import channels_last, from_tensor, to_tensor
from studio.model.folder import bundled_backbone
from studio.workflows.train import architecture_for
from training import loop
from training.data.dataset import Frames, load_frames
from training.metrics.distances import frechet_distance
from training.networks.background import plain_ground
from training.networks.generator import Generator
from training.networks.inference import draw
from training.networks.nvidia_snapshot import read_snapshot
from training.trainer import Networks, Trainer, TrainingConfig


def run_peer(**job: Any) -> dict[str, Any]:
    """Run a task of ``peer_side.py`` in its own process, and return its result."""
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


def steady(times: list[float], batch: int) -> float:
    """Return the median images a second over 16-step cycles, as both regularise every 16th step."""
    return 16 * batch / float(np.median(np.diff(times[::16])))


def training(options: argparse.Namespace, frames: Frames, job: dict[str, Any]) -> Generator:
    """Train both programs, print their speeds, and return our generator."""
    device, seconds = best_device(), options.minutes * 60
    config, times = TrainingConfig.on(device, options.batch), []
    peer = run_peer(task="train", batch=config.batch, seconds=seconds, **job)["times"]
    torch.manual_seed(0)
    networks = Networks(architecture_for(frames, options.width))
    trainer = Trainer(networks, bundled_backbone(), config, device)
    checkpoint = Checkpoint(job["frames"].with_name("checkpoint"), b"benchmark")

    def record_time(*_: object) -> None:
        times.append(time.perf_counter())

    loop.run(trainer, frames.pixels, frames.labels, Budget(seconds), checkpoint, record_time)
    print(f"{device}, {torch.get_num_threads()} threads, batch {config.batch}")
    compare("Training, images/s", steady(times[:-1], config.batch), steady(peer[1:], config.batch))
    print(f"Ours saw {trainer.images_seen} images in {seconds:.0f} s, with its checkpoints")
    print(f"Theirs saw {(len(peer) - 1) * config.batch} in {peer[-1] - peer[0]:.0f} s")
    return networks.average


def generation(theirs: Generator, ws: Floats, job: dict[str, Any]) -> None:
    """Compare both programs' speed (best of three) and pixels, using the peer's weights."""
    np.save(job["latents"], ws)
    peer, speeds = run_peer(task="generate", **job)["images_per_s"], []
    for _ in range(3):
        start = time.perf_counter()
        images = draw(theirs, ws)
        speeds.append(len(ws) / (time.perf_counter() - start))
    compare("Generation, images/s", max(speeds), peer)
    print(f"They differ by {np.abs(images - np.load(job['images']).astype(int)).max()}/255 at most")


def quality(options: argparse.Namespace, frames: Frames, *generators: Generator) -> None:
    """Compare DINOv2 distances. A cloudy background affects DINO, so also try theirs made plain."""
    dino, count = FeatureExtractor.dino(), options.samples
    rows = np.random.default_rng(0).permutation(len(frames.labels))[:count]
    real = dino(frames.pixels[rows])
    drawn = [draw(generator, latents(generator, frames, count)) for generator in generators]
    drawn.append(from_tensor(plain_ground(to_tensor(drawn[1]))))
    ours, theirs, theirs_plain = (frechet_distance(real, dino(samples)) for samples in drawn)
    compare(f"DINOv2 distance, {count} v {len(rows)}", ours, theirs)
    compare("The same, theirs with a plain ground", ours, theirs_plain)
    if options.sheet:
        contact_sheet([*drawn[0][:24], *drawn[1][:24]], 12).save(options.sheet)


def main(options: argparse.Namespace, scratch: Path) -> None:
    frames, device = load_frames(options.frames), best_device()
    job: dict[str, Any] = {name: scratch / f"{name}.npy" for name in ("latents", "images")}
    job |= {"frames": scratch / "frames.npz", "snapshot": scratch / "snapshot.pkl"}
    job |= {"checkout": options.checkout, "shape": asdict(architecture_for(frames, options.width))}
    np.savez(job["frames"], pixels=frames.pixels[:], labels=frames.labels)
    ours, theirs = training(options, frames, job), read_snapshot(job["snapshot"])
    channels_last(theirs).to(device)
    count = max(16, 2**16 // options.width**2) if device.type == "cpu" else 4096
    generation(theirs, latents(theirs, frames, count), job)
    if options.samples:
        quality(options, frames, ours, theirs)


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

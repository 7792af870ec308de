"""The stylegan2-ada-pytorch half of the peer benchmarks, which run this file as a script.

That program's `training` package has the same name as ours, so it needs its own process. Its
training loop requires CUDA, so this file runs its networks, loss and augmentation on any device,
following the schedule of its `auto` configuration.
"""

import copy
import importlib
import itertools
import json
import pickle
import runpy
import sys
import time
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
_HERE = Path(__file__).parent
_AUGMENTATIONS = (
    "xflip rotate90 xint scale rotate aniso xfrac brightness contrast lumaflip hue saturation"
)


def now() -> float:
    """Return the time once all queued GPU work has finished."""
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def as_pixels(images: Tensor) -> Tensor:
    return ((images + 1) * 127.5).round().clamp(0, 255).byte().permute(0, 2, 3, 1).cpu()


def build(shape: dict[str, Any], half: bool = DEVICE.type == "cuda") -> tuple[Any, Any]:
    """Build the peer's generator at our size, and its matching discriminator."""
    networks = importlib.import_module("training.networks")
    names = {"c_dim": "classes", "img_resolution": "resolution", "img_channels": "colours"}
    common = {theirs: shape[ours] for theirs, ours in names.items()}
    widths = {name: shape[name] for name in ("channel_base", "channel_max")}
    if half:
        widths |= {"num_fp16_res": 4, "conv_clamp": 256}
    generator = networks.Generator(
        z_dim=shape["z_dim"],
        w_dim=shape["w_dim"],
        mapping_kwargs={"num_layers": shape["mapping_layers"]},
        synthesis_kwargs=widths,
        **common,
    )
    discriminator = networks.Discriminator(**common, **widths).to(DEVICE).requires_grad_(False)
    return generator.to(DEVICE).requires_grad_(False), discriminator


class Trainer:
    """The peer's training step: lazy regularisation, weight averaging and adaptive augmentation."""

    def __init__(self, shape: dict[str, Any], batch: int) -> None:
        self.generator, self.discriminator = build(shape)
        self.average, self.batch = copy.deepcopy(self.generator).eval(), batch
        self.augment = importlib.import_module("training.augment").AugmentPipe(
            **dict.fromkeys(_AUGMENTATIONS.split(), 1)
        )
        self.augment.to(DEVICE).p.zero_()
        stats = importlib.import_module("torch_utils.training_stats")
        self.signs = stats.Collector("Loss/signs/real")
        self.loss = importlib.import_module("training.loss").StyleGAN2Loss(
            DEVICE,
            self.generator.mapping,
            self.generator.synthesis,
            self.discriminator,
            self.augment,
            r1_gamma=0.0002 * shape["resolution"] ** 2 / batch,
        )
        self.phases = []
        for side, network, period in (("G", self.generator, 4), ("D", self.discriminator, 16)):
            lazy = period / (period + 1)
            adam = torch.optim.Adam(network.parameters(), 0.0025 * lazy, (0.0, 0.99**lazy))
            self.phases.append((f"{side}main", network, adam, 1))
            self.phases.append((f"{side}reg", network, adam, period))

    def step(self, index: int, real: Tensor, classes: Tensor) -> None:
        for name, network, adam, period in self.phases:
            if index % period == 0:
                adam.zero_grad()
                network.requires_grad_(True)
                z = torch.randn(self.batch, self.generator.z_dim, device=DEVICE)
                self.loss.accumulate_gradients(name, real, classes, z, classes, True, period)
                network.requires_grad_(False)
                adam.step()
        half_life = min(self.batch * 10_000 / 32, 0.05 * index * self.batch + 1e-8)
        pairs = zip(self.average.parameters(), self.generator.parameters(), strict=True)
        for mean, weight in pairs:
            mean.lerp_(weight, 1 - 0.5 ** (self.batch / half_life))
        self.average.mapping.w_avg.copy_(self.generator.mapping.w_avg)
        if index % 4 == 3:
            self.signs.update()
            push = np.sign(self.signs["Loss/signs/real"] - 0.6) * 4 * self.batch / 500_000
            self.augment.p.add_(push).clamp_(min=0)


def train(job: dict[str, Any]) -> dict[str, Any]:
    """Train for the given time, but for at least one 16-step cycle, and save a snapshot."""
    trainer, data = Trainer(job["shape"], job["batch"]), np.load(job["frames"])
    frames, labels = torch.from_numpy(data["pixels"]), torch.from_numpy(data["labels"])
    classes = F.one_hot(labels).float()[:, : job["shape"]["classes"]]
    times = [now()]
    for index in itertools.count():
        chosen = torch.randint(len(frames), [trainer.batch])
        pixels = frames[chosen][..., : job["shape"]["colours"]].to(DEVICE)
        real = pixels.permute(0, 3, 1, 2).contiguous() / 127.5 - 1
        trainer.step(index, real, classes[chosen].to(DEVICE))
        times.append(now())
        if times[-1] - times[0] >= job["seconds"] and index >= 16:
            break
    Path(job["snapshot"]).write_bytes(pickle.dumps({"G_ema": trainer.average.cpu()}))
    return {"times": times}


@torch.no_grad()
def generate(job: dict[str, Any]) -> dict[str, Any]:
    """Render our latents, and return the images a second at the fastest batch size."""
    generator = pickle.loads(Path(job["snapshot"]).read_bytes())["G_ema"].to(DEVICE)
    ws, speeds = torch.from_numpy(np.load(job["latents"])).to(DEVICE), []

    def draw(batch: Tensor) -> Tensor:
        images = generator.synthesis(batch, noise_mode="const", force_fp32=DEVICE.type == "cpu")
        return as_pixels(images)

    for size in (1, 4, 16) if DEVICE.type == "cpu" else (16, 64, 256):
        draw(ws[:size])
        start = now()
        drawn = torch.cat([draw(batch) for batch in ws.split(size)])
        speeds.append(len(ws) / (now() - start))
    np.save(job["images"], drawn.numpy())
    return {"images_per_s": max(speeds)}


def adopt(job: dict[str, Any]) -> Any:
    """Return the peer's generator with our weights and, if used, our plain-background stage."""
    generator, weights = build(job["shape"], half=False)[0], load_file(job["weights"])
    for name, tensor in generator.state_dict(keep_vars=True).items():
        theirs = next((prefix for prefix in job["prefixes"] if name.startswith(prefix)), "")
        if not name.endswith("resample_filter"):
            ours = job["prefixes"].get(theirs, "") + name.removeprefix(theirs)
            tensor.data = weights[ours].to(tensor)
    if job["shape"]["plain_ground"]:
        module = runpy.run_path(str(_HERE.parent / "training/networks/background.py"))
        make_plain = module["plain_ground"]
        generator.synthesis.register_forward_hook(lambda _, __, images: make_plain(images))
    return generator.eval()


def project(job: dict[str, Any]) -> dict[str, Any]:
    """Run the peer's `project` from the mean of all taxa, with our LPIPS in place of its download.

    Each frame gives two pictures: the latent's own, which that program saves, and the last step's,
    which includes the fitted noise that the program discards.
    """
    generator, theirs, last = adopt(job), importlib.import_module("projector"), [torch.zeros(0)]
    classes = torch.eye(max(1, generator.c_dim), device=DEVICE)
    generator.mapping.register_forward_pre_hook(
        lambda _, given: (given[0], classes[torch.arange(len(given[0])) % len(classes)])
    )
    generator.synthesis.register_forward_hook(lambda _, __, images: last.__setitem__(0, images))
    lpips = runpy.run_path(str(_HERE / "lpips.py"))["Lpips"]()
    seconds, pictures = [], []
    with mock.patch("dnnlib.util.open_url"), mock.patch("torch.jit.load", return_value=lpips):
        for frame in torch.from_numpy(np.load(job["frames"])).permute(0, 3, 1, 2):
            start = now()
            w = theirs.project(generator, frame, num_steps=job["steps"], device=DEVICE)[-1:]
            noisy, saved = last[0].detach(), generator.synthesis(w, noise_mode="const")
            seconds.append(now() - start)
            pictures.append(as_pixels(torch.cat([saved, noisy])))
    np.save(job["images"], torch.stack(pictures).numpy())
    return {"seconds": seconds}


if __name__ == "__main__":
    request = json.loads(sys.argv[1])
    sys.path.insert(0, request["checkout"])
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    tasks = {"train": train, "generate": generate, "project": project}
    print(json.dumps(tasks[request["task"]](request)))

"""The stylegan2-ada-pytorch half of `benchmarks.peer`, which runs this file as a script.

That program's `training` package has the same name as ours, so it needs a process of its own. Its
training loop insists on CUDA; this steps its own networks, loss and augmentation on the schedule
of its `auto` configuration, on any device.
"""

import copy
import importlib
import itertools
import json
import pickle
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
_AUGMENTATIONS = (
    "xflip rotate90 xint scale rotate aniso xfrac brightness contrast lumaflip hue saturation"
)


def now() -> float:
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def build(shape: dict[str, Any]) -> tuple[Any, Any]:
    """Its generator at our size, and the discriminator that it pairs with that size."""
    networks = importlib.import_module("training.networks")
    names = {"c_dim": "classes", "img_resolution": "resolution", "img_channels": "colours"}
    common = {theirs: shape[ours] for theirs, ours in names.items()}
    widths = {name: shape[name] for name in ("channel_base", "channel_max")}
    if DEVICE.type == "cuda":
        widths |= {"num_fp16_res": 4, "conv_clamp": 256}
    generator = networks.Generator(
        z_dim=shape["z_dim"],
        w_dim=shape["w_dim"],
        mapping_kwargs={"num_layers": shape["mapping_layers"]},
        synthesis_kwargs=widths,
        **common,
    )
    critic = networks.Discriminator(**common, **widths)
    return generator.to(DEVICE).requires_grad_(False), critic.to(DEVICE).requires_grad_(False)


class Trainer:
    def __init__(self, shape: dict[str, Any], batch: int) -> None:
        self.generator, self.critic = build(shape)
        self.average, self.batch = copy.deepcopy(self.generator).eval(), batch
        self.augment = importlib.import_module("training.augment").AugmentPipe(
            **dict.fromkeys(_AUGMENTATIONS.split(), 1)
        )
        self.augment.to(DEVICE).p.zero_()
        self.signs = importlib.import_module("torch_utils.training_stats").Collector(
            "Loss/signs/real"
        )
        self.loss = importlib.import_module("training.loss").StyleGAN2Loss(
            DEVICE,
            self.generator.mapping,
            self.generator.synthesis,
            self.critic,
            self.augment,
            r1_gamma=0.0002 * shape["resolution"] ** 2 / batch,
        )
        self.phases = []
        for side, network, period in (("G", self.generator, 4), ("D", self.critic, 16)):
            lazy = period / (period + 1)
            adam = torch.optim.Adam(network.parameters(), 0.0025 * lazy, (0.0, 0.99**lazy))
            self.phases += [
                (f"{side}main", network, adam, 1),
                (f"{side}reg", network, adam, period),
            ]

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
        for mean, weight in zip(
            self.average.parameters(), self.generator.parameters(), strict=True
        ):
            mean.lerp_(weight, 1 - 0.5 ** (self.batch / half_life))
        self.average.mapping.w_avg.copy_(self.generator.mapping.w_avg)
        if index % 4 == 3:
            self.signs.update()
            push = np.sign(self.signs["Loss/signs/real"] - 0.6) * 4 * self.batch / 500_000
            self.augment.p.add_(push).clamp_(min=0)


def train(job: dict[str, Any]) -> dict[str, Any]:
    """Train for the time given, or one whole cycle of steps if longer, and save a snapshot."""
    trainer, data = Trainer(job["shape"], job["batch"]), np.load(job["frames"])
    frames, labels = torch.from_numpy(data["pixels"]), torch.from_numpy(data["labels"])
    classes = F.one_hot(labels).float()[:, : job["shape"]["classes"]]
    times = [now()]
    for index in itertools.count():
        chosen = torch.randint(len(frames), [trainer.batch])
        real = (
            frames[chosen][..., : job["shape"]["colours"]]
            .to(DEVICE)
            .permute(0, 3, 1, 2)
            .contiguous()
            / 127.5
            - 1
        )
        trainer.step(index, real, classes[chosen].to(DEVICE))
        times.append(now())
        if times[-1] - times[0] >= job["seconds"] and index >= 16:
            break
    Path(job["snapshot"]).write_bytes(pickle.dumps({"G_ema": trainer.average.cpu()}))
    return {"times": times}


@torch.no_grad()
def generate(job: dict[str, Any]) -> dict[str, Any]:
    """Images a second from our latents, at whichever batch size suits it best."""
    generator = pickle.loads(Path(job["snapshot"]).read_bytes())["G_ema"].to(DEVICE)
    ws, speeds = torch.from_numpy(np.load(job["latents"])).to(DEVICE), []

    def draw(batch: Tensor) -> Tensor:
        images = generator.synthesis(batch, noise_mode="const", force_fp32=DEVICE.type == "cpu")
        return ((images + 1) * 127.5).round().clamp(0, 255).byte().permute(0, 2, 3, 1).cpu()

    for size in (1, 4, 16) if DEVICE.type == "cpu" else (16, 64, 256):
        draw(ws[:size])
        start = now()
        drawn = torch.cat([draw(batch) for batch in ws.split(size)])
        speeds.append(len(ws) / (now() - start))
    np.save(job["images"], drawn.numpy())
    return {"images_per_s": max(speeds)}


if __name__ == "__main__":
    request = json.loads(sys.argv[1])
    sys.path.insert(0, request["checkout"])
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    print(json.dumps({"train": train, "generate": generate}[request["task"]](request)))

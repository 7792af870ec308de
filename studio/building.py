"""From a folder of real grains to a dataset, and to a complete model."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from palynology.budget import Budget, Report, check_minutes, quiet
from palynology.classifier import train_classifier
from palynology.errors import PollenError, Skip, stop
from palynology.files import AnyPath
from palynology.tensors import best_device, load_weights, save_weights
from palynology.trunk import Trunk
from studio.model import BUNDLED, Card, Model, generator_id, weights_path
from studio.outputs import new_folder
from training import dataset, loop
from training.dataset import Frames
from training.framing import Framing
from training.generator import Architecture, Generator
from training.trainer import Networks, Recipe, Trainer
from training.transfer import with_classes
from vectors.directions import TRAITS, Spread, learn_directions

DEFAULT_MINUTES = 30
_FEWEST_GRAINS = 8


@dataclass(frozen=True)
class Prepared:
    frames: int
    without_grain: int


def prepare(
    source: AnyPath,
    output: AnyPath,
    *,
    resolution: int | None = None,
    like: AnyPath | None = None,
    um_per_px: float | None = None,
    overwrite: bool = False,
    report: Report = quiet,
    skip: Skip = stop,
) -> Prepared:
    """Frame every grain, by a law fitted to this collection or by that of the model ``like``."""
    framing = None if like is None else Model(like).card.framing
    if framing and resolution not in (None, framing.resolution):
        raise PollenError(f"{like}: has {framing.resolution} px frames, not {resolution} px")
    with new_folder(output, overwrite, [source]) as folder:
        found = dataset.prepare(
            Path(source), folder, framing or resolution or 128, um_per_px, report, skip
        )
    return Prepared(found[True], found[False])


@contextmanager
def frames_of(
    source: Path, like: Framing | int | None, um_per_px: float | None, report: Report, skip: Skip
) -> Iterator[Frames]:
    """A source's frames: as they are if it is prepared as asked, otherwise prepared now."""
    if dataset.is_prepared(source) and um_per_px is None:
        framing = dataset.read_framing(source)
        like = like or framing.resolution
        if like == framing or (like == framing.resolution and dataset.has_own_framing(source)):
            yield dataset.load_frames(source)
            return
    with TemporaryDirectory(prefix="pollen-studio-") as scratch:
        dataset.prepare(source, Path(scratch), like or 128, um_per_px, report, skip)
        yield dataset.load_frames(Path(scratch))


def train(
    source: AnyPath,
    output: AnyPath,
    *,
    minutes: float | None = None,
    kimg: float | None = None,
    start: AnyPath | None = None,
    resolution: int | None = None,
    width: int | None = None,
    batch: int | None = None,
    um_per_px: float | None = None,
    seed: int = 0,
    credit: str = "",
    overwrite: bool = False,
    report: Report = quiet,
    skip: Skip = stop,
) -> Card:
    """Train generator, encoder, taxon CNN and vectors, afresh or from the model ``start``.

    Calling it again after an interruption goes on from the last checkpoint.
    """
    budget, device = _budget(minutes, kimg), best_device()
    recipe = Recipe(batch=batch or (8 if device.type == "cpu" else 32))
    if (
        recipe.batch < 4
        or recipe.batch % 4
        or (width is not None and (width % 8 or not 8 <= width <= 128))
    ):
        raise PollenError(
            "the batch must be a multiple of 4, and the width a multiple of 8 up to 128"
        )
    parent = None if start is None else Model(start)
    if parent and (width or resolution not in (None, parent.card.framing.resolution)):
        raise PollenError(
            f"{start}: a model keeps its width and resolution, so these cannot be set with --from"
        )
    like = parent.card.framing.resolution if parent else resolution
    with (
        new_folder(output, overwrite, [source], resumable=True) as folder,
        frames_of(Path(source), like, um_per_px, report, skip) as frames,
    ):
        if len(frames.labels) < _FEWEST_GRAINS:
            raise PollenError(
                f"{source}: training needs {_FEWEST_GRAINS} grains, not {len(frames.labels)}"
            )
        torch.manual_seed(seed)
        trunk = Trunk()
        load_weights(trunk, weights_path(parent.folder if parent else BUNDLED, "trunk"))
        networks = (
            _inherit(parent, frames) if parent else Networks(_architecture(frames, width or 32))
        )
        if parent:
            recipe = replace(recipe, rate=recipe.rate / 2)
        trainer = Trainer(networks, trunk, recipe, device)
        loop.run(
            trainer,
            frames.pixels,
            frames.labels,
            replace(budget, seconds=0.75 * budget.seconds),
            folder,
            report,
        )
        parts = {
            "generator": networks.average,
            "encoder": networks.encoder,
            "critic": networks.critic,
            "trunk": trunk,
        }
        if frames.taxa:
            lessons = Budget(0.15 * budget.seconds, min(budget.images, 150 * len(frames.labels)))
            eye = parent.cnn.trunk if parent and parent.taxa else trunk
            parts["cnn"] = train_classifier(frames.pixels, frames.labels, eye, lessons, report)
        for name, network in parts.items():
            save_weights(network, weights_path(folder, name))
        credit = " ".join(filter(None, [credit, parent.card.credit if parent else None]))
        samples = int(min(3000, max(48, min(budget.seconds, budget.images / 10))))
        card = finish(
            folder,
            frames,
            networks.average.shape,
            trainer.images_seen / 1000,
            credit,
            samples,
            report,
        )
        (folder / loop.CHECKPOINT).unlink()
    return card


def finish(
    folder: Path,
    frames: Frames,
    shape: Architecture,
    kimg: float,
    credit: str,
    samples: int,
    report: Report = quiet,
) -> Card:
    """Learn the vectors of the generator as it is stored, and describe the model."""
    generator = Generator(shape)
    load_weights(generator, weights_path(folder, "generator"))
    traits = {
        name: Spread.of(values) for name, values in zip(TRAITS, frames.traits.values(), strict=True)
    }
    directions = learn_directions(
        generator.to(best_device()), frames.framing.scale, samples, report
    )
    directions.save(weights_path(folder, "vectors"))
    card = Card(generator_id(folder), shape, frames.framing, frames.taxa, traits, kimg, credit)
    card.save(folder)
    return card


def _budget(minutes: float | None, kimg: float | None) -> Budget:
    if kimg is None:
        return Budget(seconds=check_minutes(DEFAULT_MINUTES if minutes is None else minutes))
    if minutes is not None or not 0 < kimg < math.inf:
        raise PollenError("give either --minutes or --kimg, as a positive number")
    return Budget(images=kimg * 1000)


def _architecture(frames: Frames, width: int) -> Architecture:
    """``width`` is the number of channels at 128 px."""
    base = max(128 * width, 8 * frames.framing.resolution)
    return Architecture(
        frames.framing.resolution,
        classes=len(frames.taxa),
        channel_base=base,
        channel_max=min(512, 8 * width),
    )


def _inherit(parent: Model, frames: Frames) -> Networks:
    """The parent's networks for new taxa. Each starts as the parent's taxon most like it."""
    old = Networks(parent.card.architecture)
    for part in ("generator", "encoder", "critic"):
        parent.load(getattr(old, part), part).cpu()
    ancestors = [0] * max(1, len(frames.taxa))
    if parent.taxa:
        labels = torch.tensor(frames.labels)
        for label in range(len(ancestors)):
            examples = frames.pixels[(labels == label).nonzero()[:32, 0].numpy()]
            ancestors[label] = int(parent.cnn.probabilities(examples).mean(0).argmax())
    return with_classes(old, len(frames.taxa), ancestors)

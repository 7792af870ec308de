"""Train a complete model on real grains."""

import math
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from palynology.core.budget import Budget, check_minutes
from palynology.core.errors import OnError, PollenError, raise_error
from palynology.core.image_stack import digest_of, spaced
from palynology.core.picture import Floats
from palynology.core.progress import OnProgress, no_progress
from palynology.detection.duplicates import Provenance
from palynology.io.files import AnyPath, weights_path
from palynology.io.outputs import new_folder
from palynology.nn.backbone import Backbone
from palynology.nn.checkpoints import Checkpoint
from palynology.nn.devices import using
from palynology.nn.tensors import save_arrays, save_weights, to_tensor
from studio.model.atlas import save_atlas
from studio.model.card import STALE_FILES, ModelCard, generator_id, model_folder
from studio.model.folder import Model
from studio.model.references import save_references
from studio.progress import with_progress
from studio.workflows.prepare import frames_of
from training import loop
from training.classifiers.config import ClassifierConfig
from training.classifiers.fit import ClassifierData, fit
from training.data.dataset import Frames
from training.distributed import process_group
from training.metrics.memorisation import Fingerprints
from training.networks.architecture import Architecture
from training.networks.transfer import with_classes, with_colours
from training.trainer import Networks, Trainer, TrainingConfig
from vectors.directions import learn_directions
from vectors.guides import learn_guides
from vectors.sample_table import survey
from vectors.traits import spreads_of

DEFAULT_MINUTES = 30
_MIN_GRAINS = 8
_GUIDE_SHARE = 0.15  # Share of the time budget for learning the guides.


@with_progress
def train(
    source: AnyPath,
    output: AnyPath,
    *,
    minutes: float | None = None,
    kimg: float | None = None,
    start: AnyPath | None = None,
    unlabelled: bool = False,
    resolution: int | None = None,
    width: int | None = None,
    batch: int | None = None,
    device: str | None = None,
    um_per_px: float | None = None,
    seed: int = 0,
    credit: str = "",
    checkpoint_s: float | None = None,
    overwrite: bool = False,
    report: OnProgress = no_progress,
    skip: OnError = raise_error,
) -> ModelCard | None:
    """Train a model: generator, encoder, trait vectors and, given labels, taxon classifiers.

    Repeat an interrupted call to resume from the last checkpoint.

    Args:
        source: Folder or zip of taxon folders, crops or annotated fields, or a prepared dataset.
        output: Model folder to write.
        minutes, kimg: Approximate time, or else thousands of images to show. Default: 30 minutes.
        start: Model folder, or "bundled", to fine-tune. It fixes `resolution` and `width`.
        unlabelled: Train an unconditional generator. The classifiers still use the labels.
        resolution: Frame side in px: 64, 128, 256 or 512. Default: a prepared dataset's, or 128.
        width: Generator channels at 128 px, a multiple of 8 up to 128. Default: 32.
        batch: Images per worker, a multiple of 4 up to 1024. Default: 8 on a CPU, 32 on a GPU.
        device: "cuda", "cpu" or "mps" (untested). Default: CUDA if it works, otherwise the CPU.
        um_per_px: Pixel size in µm; overrides the images' own scale.
        seed: Random seed.
        credit: Attribution for the training images, stored in the model.
        checkpoint_s: Seconds between checkpoints. Default: 120.

    Returns: The new model's card, or None in all but the first `torchrun` worker.
    Raises: PollenError for an invalid option, under 8 grains, or another run's checkpoint.
    """
    budget = _budget(minutes, kimg)
    card = None if start is None else ModelCard.read(model_folder(start))
    _check_options(start, card, resolution, width, batch)
    like = card.framing.resolution if card else resolution
    with (
        using(device) as torch_device,
        process_group() as workers,
        new_folder(output, overwrite, [source], resumes="", outdates=STALE_FILES)
        if workers.is_main
        else nullcontext(Path(output)) as folder,
    ):
        report = report if workers.is_main else no_progress
        parent = None if start is None else Model(start)
        frames = frames_of(Path(source), like, um_per_px, report, skip)
        if (count := len(frames.labels)) < _MIN_GRAINS:
            raise PollenError(f"{source}: training needs {_MIN_GRAINS} grains, not {count}")
        shown = replace(frames, taxa={}, labels=[0] * count) if unlabelled else frames
        torch.manual_seed(seed)
        networks = _inherit(parent, shown) if parent else Networks(architecture_for(shown, width))
        config, base = TrainingConfig.on(torch_device, batch), parent or Model()
        config = replace(config, rate=config.rate / 2) if parent else config
        backbone = base.load(Backbone(), "trunk").cpu()
        trainer = Trainer(networks, backbone, config, torch_device, workers)
        digest = digest_of(frames.pixels)
        run = networks.average.shape, frames.labels, parent and base.card.id
        digest.update(repr(run).encode())
        checkpoint = Checkpoint(folder / "checkpoint.safetensors", digest.digest(), checkpoint_s)
        inherited = parent.directions.guides if parent else None
        guide_budget = _guide_budget(budget, afresh=inherited is None)
        gan_share = (0.78 if frames.taxa else 0.93) - (_GUIDE_SHARE if guide_budget else 0)
        gan_budget = replace(budget, seconds=gan_share * budget.seconds)
        seen = loop.run(trainer, shown.pixels, shown.labels, gan_budget, checkpoint, report, seed)
        if not workers.is_main:
            return None

        parts = {"generator": networks.average, "encoder": networks.encoder, "trunk": backbone}
        save_parts(folder, parts | {"critic": networks.discriminator})
        if frames.taxa:
            cnn_config = ClassifierConfig("cnn", list(frames.taxa), frames.framing)
            examples = ClassifierData.of(frames)
            fit(
                folder,
                cnn_config,
                examples,
                Budget(0.13 * budget.seconds, budget.images),
                report,
                seed=seed,
                backbone=base.cnn.backbone if parent and base.card.cnn_taxa else backbone,
                device=torch_device,
                checkpoint=replace(checkpoint, path=folder / "checkpoint.cnn.safetensors"),
            )
            short = Budget(0.02 * budget.seconds, 10 * budget.images)
            fit(folder, replace(cnn_config, method="contour"), examples, short, report, seed=seed)
        model_id, shape = generator_id(folder), networks.average.shape
        traits, cnn_taxa = spreads_of(frames.traits), list(frames.taxa)
        credit = " ".join(filter(None, [credit, parent.card.credit if parent else None]))
        card = ModelCard(
            model_id, shape, frames.framing, shown.taxa, traits, seen / 1000, credit, cnn_taxa
        )
        samples = int(min(3000, max(48, min(budget.seconds, budget.images / 10))))
        card.save(folder)
        (frames.seen + Provenance.read(base.folder) if parent else frames.seen).save(folder)
        return finish(folder, frames, samples, guide_budget, report, inherited)


def save_parts(folder: Path, parts: Mapping[str, nn.Module]) -> None:
    for name, network in parts.items():
        save_weights(network, weights_path(folder, name))


def finish(
    folder: Path,
    frames: Frames,
    samples: int,
    guide_budget: Budget | None,
    report: OnProgress,
    inherited: Floats | None = None,
    steps: float | None = None,
) -> ModelCard:
    """Add vectors, fingerprints, atlas, references and, given a budget, guides to a saved model.

    `steps` is the total number of projection steps for the reference grains.
    """
    model = Model(folder)
    card, generator = model.card, model.generator
    table = survey(generator, card.framing.scale, samples, report)
    directions = learn_directions(generator, table)
    if guide_budget:
        spread = directions.spread
        guides = learn_guides(generator, model.backbone, spread, guide_budget, report, inherited)
        directions = replace(directions, guides=guides)
    save_arrays(asdict(directions), weights_path(folder, "vectors"))
    model = Model(folder)
    save_fingerprints(model, frames)
    save_atlas(model, table, frames, report)
    save_references(model, frames, samples / 2 if steps is None else steps, report)
    return card


def save_fingerprints(model: Model, frames: Frames) -> None:
    arrays = asdict(Fingerprints.of(frames.pixels))
    fingerprints = {f"{model.card.id}.{name}": array for name, array in arrays.items()}
    save_arrays(fingerprints, weights_path(model.folder, "prints"), np.float16)


def _guide_budget(budget: Budget, afresh: bool) -> Budget | None:
    """Return the guides' part of the budget, or None if it is too small to train new ones."""
    share = Budget(min(1200, _GUIDE_SHARE * budget.seconds), min(24_000, 0.3 * budget.images))
    if budget.seconds == math.inf:
        share = replace(share, seconds=math.inf)  # Keeps a kimg run independent of the clock.
    return None if afresh and (share.seconds < 200 or share.images < 3000) else share


def _budget(minutes: float | None, kimg: float | None) -> Budget:
    if kimg is None:
        return Budget(seconds=check_minutes(DEFAULT_MINUTES if minutes is None else minutes))
    if minutes is not None or not 0 < kimg < math.inf:
        raise PollenError("give either --minutes or --kimg, as a positive number")
    return Budget(images=kimg * 1000)


def _check_options(
    start: AnyPath | None,
    parent: ModelCard | None,
    resolution: int | None,
    width: int | None,
    batch: int | None,
) -> None:
    if batch not in (None, *range(4, 1025, 4)) or width not in (None, *range(8, 129, 8)):
        raise PollenError(
            "the batch must be a multiple of 4 up to 1024, and the width a multiple of 8 up to 128"
        )
    if parent and (width or resolution not in (None, parent.framing.resolution)):
        raise PollenError(
            f"{start}: a model keeps its width and resolution, so these cannot be set with --from"
        )


def architecture_for(frames: Frames, width: int | None) -> Architecture:
    """Size the networks for a dataset. `width` is the number of channels at 128 px."""
    side, width = frames.framing.resolution, width or 32
    return Architecture(
        side,
        colours=1 if frames.grey else 3,
        classes=len(frames.taxa),
        channel_base=max(128 * width, 8 * side),
        channel_max=min(512, 8 * width),
        plain_ground=True,
    )


def _inherit(parent: Model, frames: Frames) -> Networks:
    """Adapt the parent's networks to new colours and taxa, each from its closest parent class."""
    old = Networks(replace(parent.card.architecture, plain_ground=True, spine_layer=False))
    old.generator.load_state_dict(parent.generator.state_dict(), strict=False)
    parent.load(old.encoder, "encoder").cpu()
    if weights_path(parent.folder, "critic").exists():  # An imported model has no discriminator.
        parent.load(old.discriminator, "critic").cpu()
    labels, matches = np.array(frames.labels), []
    for label in range(max(1, len(frames.taxa))):
        examples = np.flatnonzero(labels == label)
        examples = examples[spaced(len(examples), 32 if frames.taxa else 256)]
        matches.append(parent.likely_classes(frames.pixels[examples], 1)[:, 0])
    ancestors = [np.bincount(match).argmax() for match in matches] if frames.taxa else matches[0]
    rows = spaced(len(labels), 64)
    new = with_classes(old, len(frames.taxa), list(map(int, ancestors)))
    pixels = to_tensor(frames.pixels[rows])
    return with_colours(new, pixels, torch.tensor(labels[rows]), frames.grey)

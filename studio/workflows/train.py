"""From real grains to a complete model."""

import math
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from palynology.core.budget import Budget, Report, check_minutes, quiet
from palynology.core.errors import PollenError, Skip, stop
from palynology.core.image_stack import digest_of, spaced
from palynology.detection.duplicates import Seen
from palynology.io.files import AnyPath
from palynology.io.outputs import new_folder
from palynology.nn.backbone import Trunk
from palynology.nn.checkpoints import Checkpoint
from palynology.nn.devices import using
from palynology.nn.tensors import save_arrays, save_weights, to_tensor
from studio.model.atlas import save_atlas
from studio.model.card import OUTDATED, Card, generator_id, model_folder, weights_path
from studio.model.classifier import About
from studio.model.folder import Model
from studio.model.references import save_references
from studio.progress import showing
from studio.workflows.prepare import frames_of
from studio.workflows.train_classifier import Lesson, fit
from training import loop
from training.data.dataset import Frames
from training.distributed import joined
from training.metrics.memorisation import Prints
from training.networks.architecture import Architecture
from training.networks.transfer import with_classes, with_colours
from training.trainer import Networks, Recipe, Trainer
from vectors.directions import learn_directions
from vectors.guides import Taught, learn_guides
from vectors.sample_table import survey
from vectors.traits import spreads_of

DEFAULT_MINUTES = 30
_FEWEST_GRAINS = 8
_GUIDES = 0.15  # Of the minutes.


@showing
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
    report: Report = quiet,
    skip: Skip = stop,
) -> Card | None:
    """Train generator, encoder, taxon CNN and vectors, afresh or from the model ``start``.

    Calling it again after an interruption goes on from the last checkpoint. Under ``torchrun``,
    the first worker writes the model and the others return ``None``.
    """
    budget, card = _budget(minutes, kimg), None if start is None else Card.read(model_folder(start))
    _check_options(start, card, resolution, width, batch)
    like = card.framing.resolution if card else resolution
    with (
        using(device) as chip,
        joined() as workers,
        new_folder(output, overwrite, [source], resumes="", outdates=OUTDATED)
        if workers.leads
        else nullcontext(Path(output)) as folder,
    ):
        report, parent = report if workers.leads else quiet, None if start is None else Model(start)
        frames = frames_of(Path(source), like, um_per_px, report, skip)
        if len(frames.labels) < _FEWEST_GRAINS:
            raise PollenError(
                f"{source}: training needs {_FEWEST_GRAINS} grains, not {len(frames.labels)}"
            )
        shown = replace(frames, taxa={}, labels=[0] * len(frames.labels)) if unlabelled else frames
        torch.manual_seed(seed)
        networks = _inherit(parent, shown) if parent else Networks(architecture_for(shown, width))
        recipe, base = Recipe.on(chip, batch), parent or Model()
        recipe = replace(recipe, rate=recipe.rate / 2) if parent else recipe
        trunk = base.load(Trunk(), "trunk").cpu()
        trainer = Trainer(networks, trunk, recipe, chip, workers)
        digest = digest_of(frames.pixels)
        digest.update(
            repr((networks.average.shape, frames.labels, parent and base.card.id)).encode()
        )
        checkpoint = Checkpoint(folder / "checkpoint.safetensors", digest.digest(), checkpoint_s)
        inherited = _taught(parent)
        lessons = _lessons(budget, afresh=inherited is None)
        part = (0.78 if frames.taxa else 0.93) - (_GUIDES if lessons else 0)
        share = replace(budget, seconds=part * budget.seconds)
        seen = loop.run(trainer, shown.pixels, shown.labels, share, checkpoint, report, seed)
        if not workers.leads:
            return None

        parts = {"generator": networks.average, "encoder": networks.encoder, "trunk": trunk}
        save_parts(folder, parts | {"critic": networks.critic})
        if frames.taxa:
            about, lesson = About("cnn", list(frames.taxa), frames.framing), Lesson.of(frames)
            fit(
                folder,
                about,
                lesson,
                Budget(0.13 * budget.seconds, budget.images),
                report,
                seed=seed,
                trunk=base.cnn.trunk if parent and base.card.cnn_taxa else trunk,
                device=chip,
                checkpoint=replace(checkpoint, path=folder / "checkpoint.cnn.safetensors"),
            )
            brief = Budget(0.02 * budget.seconds, 10 * budget.images)
            fit(folder, replace(about, method="contour"), lesson, brief, report, seed=seed)
        card = Card(
            generator_id(folder),
            networks.average.shape,
            frames.framing,
            shown.taxa,
            spreads_of(frames.traits),
            seen / 1000,
            " ".join(filter(None, [credit, parent.card.credit if parent else None])),
            list(frames.taxa),
        )
        samples = int(min(3000, max(48, min(budget.seconds, budget.images / 10))))
        card.save(folder)
        (frames.seen + Seen.read(base.folder) if parent else frames.seen).save(folder)
        return finish(folder, frames, samples, lessons, report, inherited)


def save_parts(folder: Path, parts: Mapping[str, nn.Module]) -> None:
    for name, network in parts.items():
        save_weights(network, weights_path(folder, name))


def finish(
    folder: Path,
    frames: Frames,
    samples: int,
    lessons: Budget | None,
    report: Report,
    inherited: Taught | None = None,
    steps: float | None = None,
) -> Card:
    """Add vectors, atlas, references and, given ``lessons``, guides, to the generator as stored.

    ``steps`` of projection are shared among the references.
    """
    model = Model(folder)
    card, generator = model.card, model.generator
    table = survey(generator, card.framing.scale, samples, report)
    directions = learn_directions(generator, table)
    taught = lessons and learn_guides(
        generator, model.trunk, directions.spread, lessons, report, inherited
    )
    if taught:
        save_parts(folder, {"generator": taught[0]})
        card = replace(card, id=generator_id(folder), architecture=taught[0].shape)
        card.save(folder)
        directions = replace(directions, guides=taught[1])
    save_arrays(asdict(directions), weights_path(folder, "vectors"))
    model = Model(folder)
    save_prints(model, frames)
    save_atlas(model, table, frames, report)
    save_references(model, frames, samples / 2 if steps is None else steps, report)
    return card


def save_prints(model: Model, frames: Frames) -> None:
    prints = {
        f"{model.card.id}.{name}": one for name, one in asdict(Prints.of(frames.pixels)).items()
    }
    save_arrays(prints, weights_path(model.folder, "prints"), np.float16)


def _taught(parent: Model | None) -> Taught | None:
    if parent is None or parent.directions.guides is None:
        return None
    return parent.generator, parent.directions.guides


def _lessons(budget: Budget, afresh: bool) -> Budget | None:
    """The guides' share of a run. In a short one, new ones would learn too little."""
    share = Budget(min(1200, _GUIDES * budget.seconds), min(24_000, 0.3 * budget.images))
    if budget.seconds == math.inf:
        share = replace(share, seconds=math.inf)  # Or the result would depend on the clock.
    return None if afresh and (share.seconds < 200 or share.images < 3000) else share


def _budget(minutes: float | None, kimg: float | None) -> Budget:
    if kimg is None:
        return Budget(seconds=check_minutes(DEFAULT_MINUTES if minutes is None else minutes))
    if minutes is not None or not 0 < kimg < math.inf:
        raise PollenError("give either --minutes or --kimg, as a positive number")
    return Budget(images=kimg * 1000)


def _check_options(
    start: AnyPath | None,
    parent: Card | None,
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
    """``width`` is the number of channels at 128 px."""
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
    """The parent's networks in new colours. Each taxon starts as the parent's most like it."""
    old = Networks(replace(parent.card.architecture, plain_ground=True, spine_layer=False))
    old.generator.load_state_dict(parent.generator.state_dict(), strict=False)
    for part in ("encoder", "critic"):
        if part != "critic" or weights_path(parent.folder, part).exists():  # None if imported.
            parent.load(getattr(old, part), part).cpu()
    labels, likes = np.array(frames.labels), []
    for label in range(max(1, len(frames.taxa))):
        examples = np.flatnonzero(labels == label)
        examples = examples[spaced(len(examples), 32 if frames.taxa else 256)]
        likes.append(parent.likely_classes(frames.pixels[examples], 1)[:, 0])
    ancestors = [np.bincount(like).argmax() for like in likes] if frames.taxa else likes[0]
    rows = spaced(len(labels), 64)
    return with_colours(
        with_classes(old, len(frames.taxa), list(map(int, ancestors))),
        to_tensor(frames.pixels[rows]),
        torch.tensor(labels[rows]),
        frames.grey,
    )

"""Convert a stylegan2-ada-pytorch snapshot to a complete model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from palynology.core.budget import Budget, check_minutes
from palynology.core.errors import OnError, PollenError, raise_error
from palynology.core.progress import OnProgress, no_progress
from palynology.core.scale import Scale
from palynology.core.taxa import taxon_key
from palynology.detection.duplicates import Provenance
from palynology.io.files import AnyPath, weights_path
from palynology.io.outputs import new_folder
from palynology.nn.devices import best_device
from palynology.nn.tensors import channels_last, fold_norms, save_arrays, save_weights
from studio.model.atlas import save_atlas
from studio.model.card import STALE_FILES, ModelCard, generator_id
from studio.model.folder import Model, bundled_backbone
from studio.model.references import save_references
from studio.progress import with_progress
from studio.workflows.prepare import frames_of
from studio.workflows.train import save_fingerprints, save_parts
from training.classifiers.config import ClassifierConfig
from training.classifiers.fit import ClassifierData, fit
from training.data import dataset
from training.data.framing_law import Framing
from training.networks.encoder import train_encoder
from training.networks.nvidia_snapshot import read_snapshot
from vectors.directions import learn_directions
from vectors.sample_table import survey
from vectors.traits import spreads_of


@with_progress
def import_snapshot(
    snapshot: AnyPath,
    output: AnyPath,
    *,
    real: AnyPath | None = None,
    taxa: Sequence[str] = (),
    samples: int = 600,
    minutes: float = 3,
    um_per_px: float | None = None,
    credit: str = "",
    overwrite: bool = False,
    report: OnProgress = no_progress,
    skip: OnError = raise_error,
) -> ModelCard:
    """Import a snapshot's generator unchanged, and learn an encoder and vectors from its samples.

    Args:
        snapshot: A stylegan2-ada-pytorch network-*.pkl. No code in it is run.
        output: Model folder to write.
        real: Labelled real grains, from which to add a taxon CNN and reference grains.
        taxa: A distinct name for each class, in order. Default: "0", "1" and so on.
        samples: Number of samples for learning the encoder and vectors, 8 to 5000.
        minutes: Time limit for training the CNN.
        um_per_px: Pixel size of the generated images in µm. The scale of `real` takes precedence
            if that is a prepared dataset of the generator's resolution.
        credit: Attribution for the training images, stored in the model.

    Returns: The new model's card.
    Raises: PollenError for an unreadable snapshot, an invalid option, or `real` without labels.
    """
    seconds = check_minutes(minutes)
    if not 8 <= samples <= 5000:
        raise PollenError(f"samples {samples}: use 8 to 5000")
    scale = Scale() if um_per_px is None else Scale("um", um_per_px)
    generator = read_snapshot(Path(snapshot))
    shape, names = generator.shape, _class_names(taxa, generator.shape.classes)
    inputs = [snapshot, real or snapshot]
    with new_folder(output, overwrite, inputs, outdates=STALE_FILES) as folder:
        if real is not None and not Path(real).exists():
            raise PollenError(f"{real}: no such file or folder")
        prepared = _prepared_framing(real, shape.resolution)
        save_weights(generator, weights_path(folder, "generator"), torch.float32)
        channels_last(generator).to(best_device())
        scale = prepared.scale if prepared else scale
        table = survey(generator, scale, samples, report)
        directions = learn_directions(generator, table)
        # Truncate towards one mean for all classes, as NVIDIA does, so seeds give the same images.
        centres = np.broadcast_to(generator.mapping.w_avg.cpu().numpy(), directions.centres.shape)
        save_arrays(asdict(directions) | {"centres": centres}, weights_path(folder, "vectors"))
        traits = spreads_of(table if len(table["seed"]) else _fallback(shape.resolution, scale))
        size = traits["size"]
        framing = prepared or Framing(
            shape.resolution, scale.unit, size.low, size.high, size.high / scale.factor, 1
        )

        backbone, known, frames = bundled_backbone(), Counter[str](), None
        if real is not None:
            frames = frames_of(Path(real), framing, None, report, skip)
            if not frames.taxa:
                raise PollenError(f"{real}: has no taxon labels, so it cannot teach a CNN")
            known = Counter(frames.taxa)
            config = ClassifierConfig("cnn", list(known), framing)
            examples = ClassifierData.of(frames)
            fit(folder, config, examples, Budget(seconds), report, backbone=backbone)
        encoder = train_encoder(generator, fold_norms(backbone), samples, report)
        save_parts(folder, {"encoder": encoder, "trunk": backbone})
        counts = {name: known[name] if set(names) == set(known) else 1 for name in names}
        model_id, draws_frames = generator_id(folder), bool(prepared)
        card = ModelCard(
            model_id, shape, framing, counts, traits, 0, credit, list(known), draws_frames
        )
        card.save(folder)
        model = Model(folder)
        save_atlas(model, table, frames, report)
        # The record is incomplete: the snapshot may have been trained on other images too.
        Provenance(frames.seen.signatures if frames else (), complete=False).save(folder)
        if frames:
            save_fingerprints(model, frames)
            save_references(model, frames, samples / 2, report)
    return card


def _class_names(taxa: Sequence[str], classes: int) -> list[str]:
    distinct = {taxon_key(taxon) for taxon in taxa} - {""}
    if taxa and not len(taxa) == len(distinct) == classes:
        raise PollenError(
            f"the snapshot has {classes} classes, so it takes {classes} different taxon names"
        )
    return [taxon.strip() for taxon in taxa] or [str(number) for number in range(classes)]


def _prepared_framing(real: AnyPath | None, resolution: int) -> Framing | None:
    """Return the framing of `real` if it is a prepared dataset: the generator has learned it."""
    if real is None or not dataset.is_prepared(Path(real)):
        return None
    framing = dataset.read_framing(Path(real)).framing
    return framing if framing.resolution == resolution else None


def _fallback(resolution: int, scale: Scale) -> dict[str, list[float]]:
    """Return plausible trait ranges, for a generator in whose samples no grain is found."""
    sizes = [share * resolution * scale.per_pixel(share * resolution) for share in (0.4, 0.8)]
    return {"diameter": sizes, "spike": [0, 1], "round": [0.7, 1]}

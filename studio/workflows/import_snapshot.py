"""From a stylegan2-ada-pytorch snapshot to a complete model."""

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
from studio.model.card import OUTDATED, ModelCard, generator_id
from studio.model.folder import Model, bundled_backbone
from studio.model.references import save_references
from studio.progress import with_progress
from studio.workflows.prepare import frames_of
from studio.workflows.train import save_fingerprints, save_parts
from training.classifiers.config import ClassifierConfig
from training.classifiers.fit import ClassifierData, fit
from training.data import dataset
from training.data.framing_law import Framing
from training.networks.encoder import learn_encoder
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
    """Take a snapshot's generator as it is, and learn an encoder and vectors from its samples.

    ``taxa`` names its classes, in order. Labelled ``real`` grains train a CNN for ``minutes``.
    ``um_per_px`` is the pixel size of the images that it draws.
    """
    seconds = check_minutes(minutes)
    if not 8 <= samples <= 5000:
        raise PollenError(f"samples {samples}: use 8 to 5000")
    scale = Scale() if um_per_px is None else Scale("um", um_per_px)
    generator = read_snapshot(Path(snapshot))
    shape, names = generator.shape, _class_names(taxa, generator.shape.classes)
    with new_folder(output, overwrite, [snapshot, real or snapshot], outdates=OUTDATED) as folder:
        if real is not None and not Path(real).exists():
            raise PollenError(f"{real}: no such file or folder")
        law = _law_of(real, shape.resolution)
        save_weights(generator, weights_path(folder, "generator"), torch.float32)
        channels_last(generator).to(best_device())
        scale = law.scale if law else scale
        table = survey(generator, scale, samples, report)
        directions = learn_directions(generator, table)
        # NVIDIA truncates towards one mean for all classes; the same seed must give the same image.
        centres = np.broadcast_to(generator.mapping.w_avg.cpu().numpy(), directions.centres.shape)
        save_arrays(asdict(directions) | {"centres": centres}, weights_path(folder, "vectors"))
        traits = spreads_of(table if len(table["seed"]) else _plausible(shape.resolution, scale))
        size = traits["size"]
        framing = law or Framing(
            shape.resolution, scale.unit, size.low, size.high, size.high / scale.factor, 1
        )

        backbone, known, frames = bundled_backbone(), Counter[str](), None
        if real is not None:
            frames = frames_of(Path(real), framing, None, report, skip)
            if not frames.taxa:
                raise PollenError(f"{real}: has no taxon labels, so it cannot teach a CNN")
            known = Counter(frames.taxa)
            about = ClassifierConfig("cnn", list(known), framing)
            fit(
                folder, about, ClassifierData.of(frames), Budget(seconds), report, backbone=backbone
            )
        encoder = learn_encoder(generator, fold_norms(backbone), samples, report)
        save_parts(folder, {"encoder": encoder, "trunk": backbone})
        counts = {name: known[name] if set(names) == set(known) else 1 for name in names}
        card = ModelCard(
            generator_id(folder), shape, framing, counts, traits, 0, credit, list(known), bool(law)
        )
        card.save(folder)
        model = Model(folder)
        save_atlas(model, table, frames, report)
        # Its maker may have shown it other images too.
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


def _law_of(real: AnyPath | None, resolution: int) -> Framing | None:
    """A generator that learned from a prepared dataset draws by that dataset's law."""
    if real is None or not dataset.is_prepared(Path(real)):
        return None
    law = dataset.read_law(Path(real)).framing
    return law if law.resolution == resolution else None


def _plausible(resolution: int, scale: Scale) -> dict[str, list[float]]:
    """The range that frames and edits keep to, where the ruler finds a grain in no sample."""
    sizes = [share * resolution * scale.per_pixel(share * resolution) for share in (0.4, 0.8)]
    return {"diameter": sizes, "spike": [0, 1], "round": [0.7, 1]}

"""The model folder: ``model.json`` and safetensors files, each read when first needed."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray

from palynology.classification.taxon_cnn import TaxonCNN
from palynology.core import limits
from palynology.core.errors import PollenError
from palynology.core.picture import Floats, Pixels
from palynology.core.taxa import find_taxon
from palynology.io.files import AnyPath, weights_path
from palynology.migrations import shape_guides
from palynology.nn.backbone import Backbone
from palynology.nn.devices import best_device
from palynology.nn.tensors import fold_norms, load_weights, read_arrays, read_record
from projector.projection import Projector
from studio.model.card import BUNDLED, ModelCard, model_folder
from training.metrics.memorisation import Fingerprints
from training.networks.encoder import Encoder
from training.networks.generator import Generator
from training.networks.inference import draw
from vectors.directions import Directions
from vectors.principal_axes import Axes
from vectors.renderer import Renderer
from vectors.sample_table import Table, survey

MAX_SEED = 2**32 - 1
_FALLBACK_SAMPLES = 300


class Model:
    def __init__(self, location: AnyPath = "bundled") -> None:
        self.folder = model_folder(location)
        self.card = ModelCard.read(self.folder)
        self.taxa, self.device = list(self.card.taxa), best_device()

    @property
    def is_bundled(self) -> bool:
        return self.folder == BUNDLED

    def load[Network: torch.nn.Module](self, network: Network, part: str) -> Network:
        load_weights(network, weights_path(self.folder, part))
        return network.to(self.device)

    @cached_property
    def generator(self) -> Generator:
        return self.load(Generator(self.card.architecture), "generator")

    @cached_property
    def encoder(self) -> Encoder:
        return self.load(Encoder(self.card.architecture), "encoder")

    @cached_property
    def backbone(self) -> Backbone:
        return fold_norms(self.load(Backbone(), "trunk"))

    def classifier_taxa(self) -> list[str]:
        """Return the taxa of the model's classifiers, or raise if it has no classifier."""
        if not self.card.cnn_taxa:
            raise PollenError(
                f"{self.folder}: was made without labelled real grains, so it cannot name grains"
            )
        return self.card.cnn_taxa

    @cached_property
    def cnn(self) -> TaxonCNN:
        return self.load(TaxonCNN(len(self.classifier_taxa())), "cnn")

    def likely_classes(self, frames: Pixels, count: int) -> NDArray[np.integer]:
        """Return each frame's `count` likeliest classes, or all if no CNN knows the same taxa."""
        if self.taxa and self.taxa == self.card.cnn_taxa:
            return np.argsort(-self.cnn.probabilities(frames))[:, :count]
        return np.tile(np.arange(max(1, len(self.taxa))), (len(frames), 1))

    @cached_property
    def directions(self) -> Directions:
        path, shape = weights_path(self.folder, "vectors"), self.card.architecture
        directions = read_record(Directions, path)
        wanted = (shape.num_ws, shape.w_dim), max(1, shape.classes)
        if (directions.plain.shape[1:], len(directions.centres)) != wanted:
            raise PollenError(f"{path}: these vectors belong to another model")
        return replace(directions, guides=shape_guides(directions.guides))

    @cached_property
    def survey(self) -> Table:
        """Measurements of samples, from the atlas or, if there is none, made on first use."""
        scale = self.card.framing.scale
        return self._atlas("samples") or survey(self.generator, scale, _FALLBACK_SAMPLES)

    @cached_property
    def axes(self) -> Axes:
        stored = self._atlas("axes")
        return Axes(**stored) if stored else Axes.of(self.generator)

    @cached_property
    def real_grains(self) -> Table:
        """The training grains' traits, labels and morphospace positions; empty if not stored."""
        return self._atlas("real")

    @cached_property
    def fingerprints(self) -> Fingerprints | None:
        """The training frames' fingerprints, for memorisation checks; `None` if not stored."""
        arrays = {name: array.astype(np.float32) for name, array in self.optional("prints").items()}
        return Fingerprints(**arrays) if arrays else None

    def optional(self, part: str, prefix: str = "") -> Table:
        """Read the arrays under this generator's id and `prefix`; empty if the file is absent."""
        path = weights_path(self.folder, part)
        return read_arrays(path, f"{self.card.id}.{prefix}") if path.exists() else {}

    def _atlas(self, section: str) -> Table:
        return self.optional("atlas", f"{section}.")

    @cached_property
    def projector(self) -> Projector:
        w_sd = float(np.linalg.norm(self.directions.spread, axis=0).mean())
        return Projector(self.generator, self.encoder, self.backbone, w_sd)

    @cached_property
    def renderer(self) -> Renderer:
        has_vectors = weights_path(self.folder, "vectors").exists()  # Not yet, during training.
        guides = self.directions.guides if has_vectors else None
        return Renderer(self.generator, self.card.framing, guides, self.card.draws_frames)

    def labels(self, seeds: Sequence[int], taxon: str | None = None) -> list[int]:
        """Return each seed's class: that of `taxon`, or one drawn by the training frequencies."""
        limits.SEEDS.check(len(seeds), "this order")
        if invalid := [seed for seed in seeds if not 0 <= seed <= MAX_SEED]:
            raise PollenError(f"seed {invalid[0]}: seeds run from 0 to {MAX_SEED}")
        if taxon is not None:
            return [find_taxon(taxon, self.taxa)] * len(seeds)
        # Multiples of the golden ratio spread evenly, so any run of seeds has the right mix.
        quantiles = np.array(seeds, float) * (np.sqrt(5) - 1) / 2 % 1
        cumulative = np.cumsum(list(self.card.taxa.values()) or [1])
        return np.searchsorted(cumulative / cumulative[-1], quantiles, side="right").tolist()

    @torch.no_grad()
    def sample(self, seeds: Sequence[int], labels: Sequence[int], truncation: float = 1) -> Floats:
        """Map seeds to N × num_ws × w_dim, truncating towards the mean of each one's own taxon."""
        if not 0 <= truncation <= 2:
            raise PollenError(f"truncation {truncation}: use a value from 0 to 2")
        generator = self.generator
        z = generator.z_from_seeds(list(seeds))
        w = generator.mapping(z, torch.tensor(labels, device=self.device))
        if truncation != 1:
            w = torch.lerp(torch.tensor(self.directions.centres[list(labels)]).to(w), w, truncation)
        return generator.per_layer(w).contiguous().cpu().numpy()

    def draw(self, ws: Floats) -> Pixels:
        return draw(self.generator, ws)


def bundled_backbone() -> Backbone:
    """Load the pretrained ResNet stages that new networks start from."""
    return Model().load(Backbone(), "trunk")

"""Batches of latents, with element-wise arithmetic."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from palynology.core.errors import PollenError
from palynology.core.picture import Floats, Picture, contact_sheet
from palynology.io.files import AnyPath
from palynology.nn.tensors import map_per_core
from studio.grains.latent import Latent, combine
from studio.grains.latent_file import write_latents
from studio.model.folder import Model
from studio.progress import with_progress

_MAX_THUMBNAILS = 64


class Latents(list[Latent]):
    """A list of latents with element-wise arithmetic. A slice is a batch too.

    Adding or subtracting a latent, or scaling by a number, applies to each element. Two batches
    add and subtract pair by pair, and raise `PollenError` if their lengths differ; see `join`.
    """

    __array_ufunc__ = None  # So that a NumPy number times a batch is a batch.

    @property
    def w(self) -> Floats:
        """The stacked style vectors, N × num_ws × w_dim. Raises `PollenError` if empty."""
        return np.stack([latent.w for latent in self._non_empty()])

    @property
    @with_progress
    def pictures(self) -> list[Picture]:
        """Each latent's `picture`."""
        return map_per_core(lambda one: one.picture, self, self[0].model.device) if self else []

    @property
    @with_progress
    def frames(self) -> list[Picture]:
        """Each latent's `frame`, drawn together."""
        drawn = self[0].model.draw(self.w) if self else ()
        pairs = zip(drawn, self, strict=True)
        return [Picture(pixels, one.scale, one.kind, one.model.card.id) for pixels, one in pairs]

    def mean(self) -> Latent:
        """Return the mean latent. Raises `PollenError` if the batch is empty or mixes models."""
        return combine(self._non_empty(), [1 / len(self)] * len(self))

    @with_progress
    def save(self, path: AnyPath) -> None:
        """Write one file for `Studio.batch` at `path`, adding ".npz" if needed.

        An existing file is replaced.
        Raises: PollenError if the batch is empty or mixes models.
        """
        write_latents(path, self._non_empty())

    def __getitem__(self, index: Any) -> Any:
        chosen = super().__getitem__(index)
        return Latents(chosen) if isinstance(index, slice) else chosen

    def join(self, *others: Iterable[Latent]) -> Latents:
        """Return a new batch: these latents, followed by those of each of `others`."""
        return Latents(chain(self, *others))

    def __add__(self, other: Any) -> Any:
        return Latents(ours + theirs for ours, theirs in self._paired(other))

    __radd__ = __add__

    def __sub__(self, other: Latent | Sequence[Latent]) -> Latents:
        return Latents(ours - theirs for ours, theirs in self._paired(other))

    def __rsub__(self, other: Latent | Sequence[Latent]) -> Latents:
        return Latents(theirs - ours for ours, theirs in self._paired(other))

    def __mul__(self, amount: Any) -> Latents:
        return Latents(latent * amount for latent in self)

    def __truediv__(self, amount: float) -> Latents:
        return self * (1 / amount)

    def __neg__(self) -> Latents:
        return self * -1

    __iadd__ = __add__
    __rmul__ = __imul__ = __mul__

    def _repr_png_(self) -> bytes | None:
        tiles = [picture.pixels for picture in self[:_MAX_THUMBNAILS].pictures]
        return contact_sheet(tiles, 8)._repr_png_() if tiles else None

    def _paired(self, other: Any) -> Iterable[tuple[Latent, Any]]:
        if not isinstance(other, Sequence):
            return ((latent, other) for latent in self)
        if len(other) != len(self):
            raise PollenError(
                f"batches of {len(self)} and {len(other)} latents cannot be added or subtracted; "
                "to put one after the other, use first.join(second)"
            )
        return zip(self, other, strict=True)

    def _non_empty(self) -> Latents:
        if not self:
            raise PollenError("this batch holds no latents")
        return self


def sampled(
    model: Model, seeds: Sequence[int], taxon: str | None, truncation: float = 1
) -> Latents:
    labels = model.labels(seeds, taxon)
    ws = list(model.sample(seeds, labels, truncation) if labels else ())
    return Latents(Latent(w, model, "sampled", model.card.framing.unit) for w in ws)

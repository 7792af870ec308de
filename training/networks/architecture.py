"""The generator's hyperparameters, as stored with a model."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from palynology.io.documents import Positive

Side = Annotated[int, Meta(ge=32, le=1024)]
Width = Annotated[int, Meta(ge=1, le=1024)]


@dataclass(frozen=True)
class Architecture:
    resolution: Side = 128
    colours: Annotated[int, Meta(ge=1, le=3)] = 3  # 1 for grey, output as three equal channels.
    classes: Annotated[int, Meta(ge=0, le=10_000)] = 0  # 0 for an unconditional generator.
    z_dim: Width = 128
    w_dim: Width = 128
    mapping_layers: Annotated[int, Meta(ge=1, le=32)] = 2
    mapping_pace: Positive = 0.01  # The mapping network's learning-rate multiplier.
    channel_base: Annotated[int, Meta(ge=64)] = 4096
    channel_max: Width = 256
    clamp: Positive | None = None  # Bounds every activation; networks trained in float16 need it.
    plain_ground: bool = False  # For a generator of frames; see `training.networks.background`.
    spine_layer: bool = False  # See `training.networks.spines`.

    @property
    def sides(self) -> list[int]:
        return [2**power for power in range(2, self.resolution.bit_length())]

    @property
    def num_ws(self) -> int:
        return 2 * len(self.sides)

    def channels(self, side: int) -> int:
        return min(self.channel_base // side, self.channel_max)

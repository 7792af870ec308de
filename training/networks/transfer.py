"""Transfer learning: adapt trained networks to another collection's classes and colours."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from palynology.nn.checkpoints import State
from training.networks.architecture import Architecture
from training.networks.layers import unit_rms
from training.networks.mapping import Mapping
from training.trainer import Networks


@torch.no_grad()
def with_classes(old: Networks, classes: int, ancestors: list[int]) -> Networks:
    """Return networks for ``classes`` classes, class ``i`` starting as old class ``ancestors[i]``.

    With ``classes=0``, the generator starts as a blend of all the ``ancestors``.
    """
    shape, mapping = old.generator.shape, old.generator.mapping
    new = Networks(replace(shape, classes=classes))
    state, rows = old.state_dict(), torch.tensor(ancestors)
    kept = rows if classes else rows.mode().values[None]
    for name, value in state.items():
        if name.endswith("by_class") or name.startswith("discriminator.aux_classifier.linear."):
            state[name] = value[kept]
        elif name.startswith("discriminator.pixels.judge."):
            state[name] = torch.cat([value[:1], value[1:][kept]])

    changed = _adapt_embedding(mapping, shape, classes, rows)
    state |= {f"generator.mapping.{name}": value for name, value in changed.items()}
    state = {name: value for name, value in state.items() if not name.startswith("average.")}
    new.load_state_dict({name: state.get(name, value) for name, value in new.state_dict().items()})
    new.average.load_state_dict(new.generator.state_dict())
    return new


def _adapt_embedding(mapping: Mapping, shape: Architecture, classes: int, rows: Tensor) -> State:
    """Return the adapted state of a mapping network that concatenates z and a class embedding."""
    state = mapping.state_dict()
    from_z, from_class = state["layers.0.weight"].tensor_split([shape.z_dim], dim=1)
    # Weights are stored without their gain, which depends on the number of inputs.
    inputs = shape.z_dim + shape.w_dim * bool(classes)
    rescale = math.sqrt(inputs / state["layers.0.weight"].shape[1])
    if mapping.embed is None:
        from_class = from_z.new_zeros(len(from_z), shape.w_dim if classes else 0)
    elif classes:
        state["embed.weight"] = state["embed.weight"][:, rows] * math.sqrt(classes / shape.classes)
    else:  # Fold the ancestors' mean embedding into the bias, and their variance into z.
        embeddings = unit_rms(mapping.embed(torch.eye(shape.classes)[rows]))
        mean, gain = embeddings.mean(0), (shape.z_dim + shape.w_dim) ** -0.5
        state["layers.0.bias"] = state["layers.0.bias"] + from_class @ mean * gain
        _, lengths, axes = torch.linalg.svd(embeddings - mean, full_matrices=False)
        variety = (axes.T * lengths / math.sqrt(len(rows)))[:, : shape.z_dim]
        from_z = from_z + from_class @ variety @ torch.eye(variety.shape[1], shape.z_dim)
        from_class = from_class[:, :0]
    return state | {"layers.0.weight": torch.cat([from_z, from_class], dim=1) * rescale}


@torch.no_grad()
def with_colours(old: Networks, frames: Tensor, labels: Tensor, grey: bool) -> Networks:
    """Return networks whose samples match the background colour and contrast of ``frames``.

    This covers dark field too. Colours are linear in the toRGB layers, so no training is needed.
    """
    z = old.average.z_from_seeds(list(range(len(labels))))
    drawn = old.average(old.average.per_layer(old.average.mapping(z, labels)))
    (was, grain_was, spread_was), (background, grain, spread) = map(_palette, (drawn, frames))
    gain = (spread / spread_was).clamp(0.5, 2) * (1 if grain @ grain_was >= 0 else -1)
    towards = torch.outer(grain - gain * grain_was, grain_was) / (grain_was @ grain_was + 0.03)
    matrix = gain * torch.eye(3) + towards
    shift = background - matrix @ was
    if grey:
        matrix, shift = matrix.mean(0, keepdim=True), shift.mean(0, keepdim=True)
    if old.generator.shape.colours == 1:
        matrix = matrix.sum(1, keepdim=True)

    new = Networks(replace(old.generator.shape, colours=len(matrix)))
    state = dict(old.state_dict())
    for name, value in state.items():
        if ".to_colours." in name and ".affine." not in name:
            state[name] = torch.tensordot(matrix, value, 1)
    new.load_state_dict(state)
    for generator in (new.generator, new.average):
        generator.to_colours[-1].get_parameter("bias").add_(shift)
    return new


def _palette(images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the background colour, the grain's offset from it, and the SD about it."""
    side = images.shape[-1]
    background = images[:, :, [3, -4]].mean((2, 3), keepdim=True)
    offset, middle = images - background, slice(side // 3, -side // 3)
    grain = offset[..., middle, middle].mean((0, 2, 3))
    return background.mean((0, 2, 3)), grain, offset.std() + 1e-6

"""Carrying trained networks over to another list of classes."""

import math
from dataclasses import replace

import torch

from training.layers import unit_rms
from training.trainer import Networks


def with_classes(old: Networks, classes: int, ancestors: list[int]) -> Networks:
    """Networks for ``classes`` classes, in which class ``i`` starts as old class ``ancestors[i]``.

    Networks without classes count as having one ancestor.
    """
    shape, mapping = old.generator.shape, old.generator.mapping
    new = Networks(replace(shape, classes=classes))
    state, rows = old.state_dict(), torch.tensor(ancestors)
    for name, value in state.items():
        if name.endswith("by_class") or name.startswith("critic.namer.linear."):
            state[name] = value[rows]
        elif name.startswith("critic.pixels.judge."):
            state[name] = torch.cat([value[:1], value[1:][rows]])

    first, embed = "generator.mapping.layers.0.", "generator.mapping.embed."
    from_z, from_class = state[first + "weight"].tensor_split([shape.z_dim], dim=1)
    # Weights are stored without their gain, which depends on the number of inputs.
    regain = math.sqrt(
        new.state_dict()[first + "weight"].shape[1] / state[first + "weight"].shape[1]
    )
    if mapping.embed is None:
        from_class = from_z.new_zeros(len(from_z), shape.w_dim if classes else 0)
    elif classes:
        state[embed + "weight"] = state[embed + "weight"][:, rows] * math.sqrt(
            classes / shape.classes
        )
    else:  # The one ancestor's embedding becomes part of the bias.
        embedding = unit_rms(mapping.embed(torch.eye(shape.classes)[rows]))[0]
        state[first + "bias"] = state[first + "bias"] + from_class @ embedding / math.sqrt(
            shape.z_dim + shape.w_dim
        )
        from_class = from_class[:, :0]
    state[first + "weight"] = torch.cat([from_z, from_class], dim=1) * regain

    fresh = new.state_dict()
    new.load_state_dict(
        {
            name: value if name.startswith("average.") else state.get(name, value)
            for name, value in fresh.items()
        }
    )
    new.average.load_state_dict(new.generator.state_dict())
    return new

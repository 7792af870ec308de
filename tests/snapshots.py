"""Writes a generator in the layout of a stylegan2-ada-pytorch snapshot."""

import pickle

import torch


def module(source=None, children=(), **attributes):
    tensors = dict(source.named_parameters(recurse=False)) if source else {}
    inner = {name: module(child) for name, child in source.named_children()} if source else {}
    buffers = {"noise_const": source.noise_const} if hasattr(source, "noise_const") else {}
    parts = {"_parameters": tensors, "_buffers": buffers, "_modules": inner | dict(children)}
    return parts | {"activation": "lrelu", "conv_clamp": None} | attributes


def write_snapshot(generator, path, layout="skip"):
    shape, mapping, blocks = generator.shape, generator.mapping, {}
    for level, side in enumerate(shape.sides):
        layers = {"conv0": 2 * level - 1, "conv1": 2 * level} if level else {"conv1": 0}
        children = {name: module(generator.convs[index]) for name, index in layers.items()}
        children["torgb"] = module(generator.to_colours[level])
        blocks[f"b{side}"] = module(children=children, architecture=layout)
        taps = torch.tensor([1.0, 3, 3, 1]) / 8
        blocks[f"b{side}"]["_buffers"]["resample_filter"] = torch.outer(taps, taps)
    blocks["b4"]["_parameters"]["const"] = generator.const
    dense = {
        f"fc{depth}": module(layer, bias_gain=layer.lr_scale)
        for depth, layer in enumerate(mapping.layers)
    }
    dense |= {"embed": module(mapping.embed)} if mapping.embed else {}
    halves = {
        "mapping": module(children=dense, num_layers=shape.mapping_layers),
        "synthesis": module(children=blocks, block_resolutions=shape.sides),
    }
    halves["mapping"]["_buffers"]["w_avg"] = mapping.w_avg
    sizes = {"img_resolution": shape.resolution, "img_channels": shape.colours}
    sizes |= {"c_dim": shape.classes, "z_dim": shape.z_dim, "w_dim": shape.w_dim}
    path.write_bytes(pickle.dumps({"G_ema": module(children=halves, **sizes)}))

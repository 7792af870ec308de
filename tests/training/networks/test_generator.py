import os
import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from palynology.core.errors import PollenError
from training.networks.architecture import Architecture
from training.networks.background import plain_ground
from training.networks.generator import Generator, StyledConv
from training.networks.nvidia_snapshot import read_snapshot


@pytest.mark.parametrize("name", ["rgb-32", "grey-conditional-64"])
@pytest.mark.parametrize(("truncation", "key"), [(1.0, "psi100"), (0.7, "psi070")])
def test_it_draws_what_stylegan2_ada_pytorch_draws(data, name, truncation, key):
    generator = read_snapshot(data / "nvidia-format" / f"{name}.pkl")
    expected = np.load(data / "nvidia-format" / f"{name}-expected.npz")
    labels = torch.tensor(expected.get("classes", [0] * 4))
    w = generator.mapping(generator.z_from_seeds(expected["seeds"].tolist()), labels)
    ws = generator.per_layer(generator.mapping.w_avg.lerp(w, truncation))
    np.testing.assert_allclose(ws, expected[f"w_{key}"], atol=1e-5)
    colours = generator(ws)[:, : generator.shape.colours]
    np.testing.assert_allclose(colours, expected[f"image_{key}"], atol=1e-4, rtol=0)


def test_a_snapshot_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"G_ema": Trap()}))
    with pytest.raises(PollenError, match=r"calls \w+\.mkdir"):
        read_snapshot(tmp_path / "a.pkl")
    assert not (tmp_path / "ran").exists()


@torch.no_grad()
def test_scaling_activations_equals_the_papers_modulated_weights():
    torch.manual_seed(0)
    layer = StyledConv(5, 7, 8, Architecture(w_dim=6)).eval()
    x, w = torch.randn(1, 5, 8, 8), torch.randn(1, 6)
    weight = layer.weight * layer.affine(w).view(1, 5, 1, 1)
    weight /= weight.square().sum((1, 2, 3), keepdim=True).sqrt()
    expected = F.leaky_relu(F.conv2d(x, weight, padding=1), 0.2) * 2**0.5
    torch.testing.assert_close(layer(x, *layer.styles(w), None), expected)


@pytest.mark.parametrize(("side", "base", "most"), [(64, 512, 24), (512, 4096, 16)])
@torch.no_grad()
def test_any_width_and_batch_give_the_same_image(side, base, most):
    generator = Generator(Architecture(side, channel_base=base, channel_max=most)).eval()
    ws = generator.per_layer(generator.mapping(generator.z_from_seeds([3, 4]), None))
    assert generator(ws).shape == (2, 3, side, side)
    torch.testing.assert_close(generator(ws)[1:], generator(ws[1:]), atol=1e-4, rtol=0)


@pytest.mark.parametrize("side", [64, 128, 512])
def test_the_ground_becomes_plain_and_the_grain_is_untouched(side):
    torch.manual_seed(0)
    axis = torch.linspace(-0.5, 0.5, side)
    radius = torch.hypot(axis, axis[:, None])
    image = 0.3 + 0.02 * torch.rand(1, 3, side, side)  # Its clear interior is like the ground.
    image[..., (radius > 0.25) & (radius < 0.3)] = -0.5
    image[..., 0, : side // 3] = 1  # A rim, outside the inscribed circle.
    plain = plain_ground(image)
    torch.testing.assert_close(plain[..., radius < 0.3], image[..., radius < 0.3])
    outside = plain[..., radius > 0.38]
    assert (outside == outside[..., :1]).all()
    assert outside.mean() == pytest.approx(0.31, abs=0.002)


def test_a_seed_gives_the_same_image_in_any_batch(lab):
    ws = lab.model.sample(range(21), lab.model.labels(range(21)))
    together, apart = lab.model.draw(ws), np.concatenate([lab.model.draw(w[None]) for w in ws])
    assert np.abs(together.astype(int) - apart).max() <= 1
    assert np.mean(together != apart) < 1e-3

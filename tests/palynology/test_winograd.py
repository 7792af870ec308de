import numpy as np
import pytest
import torch
import torch.nn.functional as F

from palynology.winograd import conv3x3


@pytest.mark.parametrize("seed", range(6))
def test_values_and_two_orders_of_gradient_are_those_of_a_convolution(seed):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    count, height, width = rng.integers(1, 7), *(4 * rng.integers(4, 12, 2))
    inputs, outputs = rng.integers(64, 100, 2)
    x, bias = torch.randn(count, inputs, height, width), torch.randn(outputs)
    given = [x, torch.randn(outputs, inputs, 3, 3) / 30, bias]
    results = []
    for convolve in (conv3x3, lambda *given: F.conv2d(*given, padding=1)):
        leaves = [tensor.clone().requires_grad_() for tensor in given]
        y = convolve(*leaves)
        slopes = torch.autograd.grad(y.sin().sum(), leaves, create_graph=True)
        results.append([y, *slopes, *torch.autograd.grad(slopes[0].square().sum(), leaves)])
    assert not torch.equal(results[0][0], results[1][0])
    for ours, theirs in zip(*results, strict=True):
        assert (ours - theirs).norm() < 1e-5 * theirs.norm()


def test_a_frozen_weight_that_changes_is_not_served_stale():
    weight = torch.nn.Parameter(torch.randn(64, 64, 3, 3), requires_grad=False)
    x = torch.randn(1, 64, 16, 16, requires_grad=True)
    with torch.inference_mode():
        before = conv3x3(x, weight)
    conv3x3(x, weight).sum().backward()  # What was kept under inference mode serves here too.
    torch._foreach_add_([weight], [weight.clone()])
    torch.testing.assert_close(conv3x3(x, weight), 2 * before)

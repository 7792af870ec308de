"""The scores that we compute ourselves agree with torchmetrics and pycocotools."""

import numpy as np
import pytest
import torch
from torchmetrics.functional.image.lpips import _LPIPS

from benchmarks.lpips import Lpips
from benchmarks.peer_metrics import random_fields, their_fid, their_kid, their_map
from palynology.detection.metrics import evaluate
from training.metrics.distances import frechet_distance, kernel_distance


@pytest.mark.parametrize("count", [20, 300])
def test_fid_and_kid(count):
    real, fake = np.random.default_rng(count).gamma([[[1]], [[1.3]]], size=(2, count, 48))
    assert frechet_distance(real, fake) == pytest.approx(their_fid(real, fake), rel=1e-4)
    assert kernel_distance(real, fake) == pytest.approx(their_kid(real, fake), rel=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_mean_average_precision(seed):
    fields = random_fields(4, seed)
    assert evaluate(fields, 0.5).map50_95 == pytest.approx(their_map(fields), abs=1e-4)


def test_lpips_on_the_same_random_weights(monkeypatch):
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")  # Or it cannot read its own heads.
    torch.manual_seed(0)
    ours, theirs = Lpips(pretrained=False), _LPIPS(net="vgg", pnet_rand=True)
    for own, other in zip(ours.layers.parameters(), theirs.net.parameters(), strict=True):
        own.copy_(other)
    first, second = torch.randint(256, (2, 2, 48, 48, 3), dtype=torch.uint8)
    expected = theirs(*(one.permute(0, 3, 1, 2) / 127.5 - 1 for one in (first, second)))
    torch.testing.assert_close(ours.between(first, second), expected.flatten(), rtol=1e-3, atol=0)

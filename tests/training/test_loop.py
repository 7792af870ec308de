import numpy as np
import pytest
import torch

from palynology import jitter
from palynology.budget import Budget
from palynology.errors import PollenError
from palynology.trunk import Trunk
from training import loop
from training.generator import Architecture
from training.scores import frechet_distance, js_divergence
from training.trainer import Networks, Recipe, Trainer
from training.transfer import with_classes

FRAMES = np.random.default_rng(0).integers(0, 255, (6, 64, 64, 3), dtype=np.uint8)


def tiny(classes=2):
    return Networks(Architecture(64, classes=classes, channel_base=512, channel_max=16))


def train(folder, images, frames=FRAMES, **recipe):
    torch.manual_seed(0)
    trainer = Trainer(tiny(), Trunk(), Recipe(batch=4, **recipe), torch.device("cpu"))
    folder.mkdir(exist_ok=True)
    loop.run(trainer, frames, [0, 1] * 3, Budget(images=images), folder, cool_down=0)
    return trainer.networks


def test_a_resumed_run_equals_an_unbroken_one(tmp_path):
    whole, half = train(tmp_path / "a", 40), train(tmp_path / "b", 20)
    assert not torch.equal(whole.average.const, half.average.const)
    torch.testing.assert_close(
        train(tmp_path / "b", 40).state_dict(), whole.state_dict(), atol=0, rtol=0
    )
    with pytest.raises(PollenError, match="unfinished run on other images"):
        train(tmp_path / "b", 60, FRAMES[::-1])


@pytest.mark.parametrize(("target", "bound"), [(-2, 0.75), (2, 0.15)])
def test_augmentation_adapts_within_its_bounds(tmp_path, target, bound):
    assert train(tmp_path, 12, augment_target=target, augment_kimg=0.01).augment == pytest.approx(
        bound
    )


def test_divergence_stops_with_a_message(tmp_path):
    with pytest.raises(PollenError, match="diverged"):
        train(tmp_path, 8, rebuild_weight=float("nan"))


def test_augmentations_do_nothing_at_probability_zero():
    images = torch.rand(3, 3, 32, 32)
    same = jitter.cut_out(jitter.restain(jitter.reframe(images, 0.2, 0.1, 0), 1, 0), 0)
    torch.testing.assert_close(same, images)


@pytest.mark.parametrize(
    ("before", "after", "ancestors"), [(3, 2, [2, 0]), (3, 0, [1]), (0, 2, [0, 0]), (0, 0, [0])]
)
@torch.no_grad()
def test_new_classes_start_as_their_ancestors(before, after, ancestors):
    old = tiny(before)
    new, z = with_classes(old, after, ancestors), torch.randn(len(ancestors), 128)
    expected = old.generator.mapping(z, torch.tensor(ancestors))
    torch.testing.assert_close(
        new.average.mapping(z, torch.arange(len(z))), expected, atol=1e-4, rtol=0
    )


def test_frechet_distance_of_known_gaussians():
    real = np.random.default_rng(0).normal(size=(20, 50))
    real -= real.mean(0)
    assert frechet_distance(real, real) == pytest.approx(0, abs=1e-8)
    assert frechet_distance(real, real + 2) == pytest.approx(4 * 50)
    assert frechet_distance(real, real * 3) == pytest.approx(4 * real.var(0, ddof=1).sum())


def test_js_divergence_is_in_bits():
    assert js_divergence([2, 2], [5, 5]) == 0
    assert js_divergence([1, 0], [0, 1]) == pytest.approx(1)
    assert js_divergence([1, 0], [1, 1]) == pytest.approx(0.3113, abs=1e-4)

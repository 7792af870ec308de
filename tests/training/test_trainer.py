import pytest
import torch

from palynology.nn import augment
from palynology.nn.devices import best_device
from tests.training.toy import FRAMES, tiny, train, trainer
from training.networks.transfer import with_classes, with_colours


@pytest.mark.skipif(best_device().type == "cpu", reason="no GPU")
def test_it_trains_and_resumes_on_a_gpu(tmp_path):
    device = best_device().type
    before = train(tmp_path, 200, device=device)[0].networks.generator.const.clone()
    after = train(tmp_path, 400, device=device)[0]
    assert after.steps == 100 and after.log.isfinite().all()
    assert not torch.equal(after.networks.generator.const, before)


def test_a_step_in_bfloat16_has_the_losses_of_one_in_float32(monkeypatch):
    logs = []
    for native in (False, True):
        monkeypatch.setattr("palynology.nn.tensors.has_bfloat16", lambda _, native=native: native)
        learner = trainer(pixel_stride=2)
        learner.step(torch.from_numpy(FRAMES[:4]), torch.tensor([0, 1, 0, 1]))
        assert all(weight.isfinite().all() for weight in learner.networks.parameters())
        logs.append(learner.log[:-1])
    assert not torch.equal(*logs)
    torch.testing.assert_close(*logs, rtol=0.1, atol=0.01)


def test_augmentations_do_nothing_at_probability_zero():
    images = torch.rand(3, 3, 32, 32)
    same = augment.cut_out(augment.restain(augment.reframe(images, 0.2, 0.1, 0), 1, 0), 0)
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


@torch.no_grad()
def test_an_unlabelled_generator_starts_with_the_variety_of_its_ancestors():
    torch.manual_seed(0)
    old, z, labels = tiny(8), torch.randn(4000, 128), torch.arange(4000) % 8
    one, blend = (
        with_classes(old, 0, ancestors).average.mapping(z, labels).var(0).sum()
        for ancestors in ([0], list(range(8)))
    )
    assert blend > 1.3 * one
    assert 0.8 < blend / old.generator.mapping(z, labels).var(0).sum() < 1.2


@pytest.mark.parametrize(("before", "after"), [(3, 3), (3, 1), (1, 3), (1, 1)])
@torch.no_grad()
def test_inherited_samples_start_on_the_new_ground(before, after):
    torch.manual_seed(0)
    background = torch.tensor([-0.9, -0.2, 0.4][:after]).expand(3)
    frames, labels = background.view(3, 1, 1).repeat(4, 1, 64, 64), torch.tensor([0, 1, 0, 1])
    frames[..., 20:44, 20:44] += 0.5
    new = with_colours(tiny(colours=before), frames, labels, grey=after == 1).average
    drawn = new(new.per_layer(new.mapping(new.z_from_seeds([0, 1, 2, 3]), labels)))
    assert new.shape.colours == after
    torch.testing.assert_close(drawn[:, :, [3, -4]].mean((0, 2, 3)), background, atol=0.02, rtol=0)

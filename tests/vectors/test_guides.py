import numpy as np
import pytest
import torch

from palynology.core.budget import Budget
from palynology.core.picture import Picture
from palynology.morphometry.ruler import find_outline, measure
from palynology.nn.tensors import from_tensor, to_tensor
from tests.shapes import ellipse, paint, placed
from vectors.guides import learn_guides, reshaped


def frame(shape):
    return to_tensor([paint([placed(shape, 80, (64, 64))], (128, 128)).pixels])


@pytest.mark.parametrize("seed", range(3))
def test_a_reshaped_disc_has_the_lobes_that_were_asked_for(seed):
    amounts = np.random.default_rng(seed).uniform(-1, 1, 9) * np.repeat(
        [0.1, 0.03, 0.01], [3, 2, 4]
    )
    (pixels,) = from_tensor(reshaped(frame(ellipse()), torch.tensor(amounts[None]).float()))
    body = find_outline(pixels).body
    assert body.diameter == pytest.approx(80 * np.exp(amounts[0]), rel=0.015)
    assert body.lobes(5) == pytest.approx(amounts[1::2] + 1j * amounts[2::2], abs=0.012)


def test_inherited_guides_work_after_a_few_steps(lab):
    model, ws = lab.model, lab.sample(1, "cissus_spinosa").w[None]
    networks, directions = (model.generator, model.backbone), model.directions
    guides = learn_guides(
        *networks, directions.spread, Budget(images=24), inherited=directions.guides
    )
    before, larger = (measure(Picture(model.draw(ws + step)[0])) for step in (0, 0.1 * guides[0]))
    assert larger.diameter > 1.06 * before.diameter


def test_learning_guides_leaves_the_samples_as_they_were(lab):
    model, ws = lab.model, lab.samples(range(2)).w
    before = model.draw(ws)
    guides = learn_guides(
        model.generator, model.backbone, model.directions.spread, Budget(images=24)
    )
    np.testing.assert_array_equal(model.draw(ws), before)
    assert guides.shape == (9, *ws.shape[1:]) and np.abs(guides).sum((1, 2)).all()

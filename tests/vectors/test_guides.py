import numpy as np
import pytest
import torch

from palynology.core.budget import Budget
from palynology.core.picture import Picture
from palynology.morphometry.ruler import find_outline, measure
from palynology.nn.tensors import from_tensor, to_tensor
from tests.shapes import ellipse, paint, placed, spiny
from training.networks.inference import draw
from vectors.guides import learn_guides
from vectors.warps import Warps, body_radii

LESSONS = Warps(128, torch.device("cpu"))


def frame(shape):
    pixels = paint([placed(shape, 80, (64, 64))], (128, 128)).pixels
    radii = body_radii(find_outline(pixels), 128)
    return to_tensor([pixels]), torch.tensor(radii[None], dtype=torch.float32)


@pytest.mark.parametrize("seed", range(3))
def test_a_reshaped_disc_has_the_lobes_that_were_asked_for(seed):
    amounts = np.random.default_rng(seed).uniform(-1, 1, 9) * np.repeat(
        [0.1, 0.03, 0.01], [3, 2, 4]
    )
    (pixels,) = from_tensor(
        LESSONS.reshaped(frame(ellipse())[0], torch.tensor(amounts[None]).float())
    )
    body = find_outline(pixels).body
    assert body.diameter == pytest.approx(80 * np.exp(amounts[0]), rel=0.015)
    assert body.lobes(5) == pytest.approx(amounts[1::2] + 1j * amounts[2::2], abs=0.012)


def test_lessons_add_and_remove_spike():
    grown, _ = LESSONS.spiny(*frame(ellipse()), torch.tensor([1.5]))
    shaved, _ = LESSONS.shaved(*frame(spiny()), torch.tensor([0.5]))
    more, less, whole = (
        measure(Picture(from_tensor(x)[0])) for x in (grown, shaved, frame(spiny())[0])
    )
    assert more.spike == pytest.approx(1.5, rel=0.3) and more.spine_count == 17
    assert less.spike == pytest.approx(whole.spike / 2, rel=0.25)


def test_inherited_guides_work_after_a_few_lessons(lab):
    model, ws = lab.model, lab.sample(1, "cissus_spinosa").w[None]
    taught = model.generator, model.directions.guides
    generator, guides = learn_guides(
        model.generator,
        model.backbone,
        model.directions.spread,
        Budget(images=24),
        inherited=taught,
    )
    before, spiny, larger = (
        measure(Picture(draw(generator, ws + step)[0])) for step in (0, guides[0], 0.1 * guides[2])
    )
    assert spiny.spike > before.spike + 0.6 and larger.diameter > 1.06 * before.diameter


def test_learning_guides_leaves_the_samples_as_they_were(lab):
    model, ws = lab.model, lab.samples(range(2)).w
    generator, guides = learn_guides(
        model.generator, model.backbone, model.directions.spread, Budget(images=44)
    )
    np.testing.assert_array_equal(draw(generator, ws), model.draw(ws))
    assert guides.shape == (11, *ws.shape[1:]) and np.abs(guides).sum((1, 2)).all()
    assert generator.spines.amounts(torch.tensor(ws + guides[0])).min() > 0.9

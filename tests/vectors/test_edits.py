import numpy as np
import pytest

from vectors.directions import values_of


@pytest.mark.parametrize("trait", ["size", "spike", "round"])
def test_each_plain_vector_raises_its_trait(lab, trait):
    def values(amount):
        return [
            values_of(lab.measure(grain + amount * lab.vectors[trait]))[trait]
            for grain in lab.samples(range(10))
        ]

    assert np.mean(np.greater(values(0.5), values(-0.5))) >= 0.8


@pytest.mark.parametrize("seed", range(3))
def test_a_size_edit_lands_on_its_target(lab, seed):
    grain = lab.sample(seed, "ricinus_communis")
    before, after = lab.measure(grain), lab.measure(lab.edit(grain, size="+25%"))
    assert after.diameter == pytest.approx(1.25 * before.diameter, rel=0.04)
    assert after.round == pytest.approx(before.round, abs=0.03)


def test_a_smooth_grain_grows_spines_at_the_same_size(lab):
    result = lab.try_edit("seed:1:brugmansia_suaveolens", spike="+2sd")
    assert result.measured == values_of(lab.measure(result.latent))
    assert result.measured["spike"] > result.before["spike"] + lab.model.card.traits["spike"].sd
    assert result.measured["size"] == pytest.approx(result.before["size"], rel=0.1)


def test_a_round_grain_is_made_less_round_at_the_same_size(lab):
    result = lab.try_edit("seed:1:cissus_spinosa", round=0.88)
    assert result.measured["round"] == pytest.approx(0.88, abs=0.01)
    assert result.measured["size"] == pytest.approx(result.before["size"], rel=0.04)


def test_an_unreachable_target_says_so_and_keeps_a_grain(lab):
    result = lab.try_edit("seed:3", size="-99%")
    assert result.reached == {"size": False}
    assert lab.measure(result.latent).diameter < result.before["size"]


def test_interpolation_passes_through_its_grains(lab):
    a, b, c = lab.samples([1, 2, 3])
    path = lab.interpolate(a, b, c, steps=3)
    assert [path[0], path[2], path[4]] == [a, b, c]
    np.testing.assert_allclose(path[1].w, (a.w + b.w) / 2, atol=1e-6)

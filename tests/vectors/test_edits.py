from dataclasses import replace

import numpy as np
import pytest

from studio import PollenError, Studio
from vectors.interpolation import perceptual_positions
from vectors.traits import values_of

SMOOTH = "seed:1:brugmansia_suaveolens"


@pytest.fixture(scope="module")
def unguided():
    """Like a model from a short run."""
    lab = Studio.load()
    lab.model.directions = replace(lab.model.directions, guides=None)
    return lab


@pytest.mark.parametrize("trait", ["size", "spike", "round"])
def test_each_plain_vector_raises_its_trait(lab, trait):
    def values(amount):
        moved = lab.samples(range(10)) + amount * lab.vectors[trait]
        return [values_of(grain.traits)[trait] for grain in moved]

    up = 1 if trait == "spike" else 0.5  # Half of it leaves some grains with bumps, not spines.
    assert np.mean(np.greater(values(up), values(-0.5))) >= 0.8


@pytest.mark.parametrize("trait", ["size", "spike", "round"])
def test_seeded_edits_land_on_their_targets_and_hold_the_rest(lab, trait):
    rng, real, errors = np.random.default_rng(0), lab.model.card.traits, []
    bounds = {"size": (120, 400), "spike": (0.4, 1.3), "round": (0.9, 0.98)}[trait]
    for grain in lab.samples(range(5)):
        result = lab.try_edit(grain, **{trait: rng.uniform(*bounds)})
        assert result.measured == values_of(result.latent.traits)
        wanted = result.before | result.requested
        tolerances = {name: 0.1 * real[name].sd for name in real} | {"size": 0.02 * wanted["size"]}
        errors.append(
            [abs(result.measured[name] - wanted[name]) / tolerances[name] for name in real]
        )
    assert (np.median(errors, axis=0) <= 1).all()


def test_a_smooth_grain_grows_spines_and_is_otherwise_the_same(lab):
    before, after = lab.grain(SMOOTH), lab.edit(SMOOTH, spike=1.2)
    assert before.traits.spine_count < 3 and after.traits.spine_count > 12
    colours = [grain.picture.pixels[90:170, 90:170].mean((0, 1)) for grain in (before, after)]
    assert colours[1] == pytest.approx(colours[0], abs=8)
    assert lab.try_edit(after, spike=0).latent.traits.spine_count < 3


def test_a_spiny_grain_loses_spines(lab):
    result = lab.try_edit("seed:1:cosmos_caudatus", spike="-50%")
    assert result.measured["spike"] == pytest.approx(result.before["spike"] / 2, abs=0.1)


def test_micrometres_are_a_target_for_a_calibrated_grain(lab):
    grain = lab.preview(lab.render("seed:1:ricinus_communis"), um_per_px=0.2)
    assert lab.edit(grain, size="35um").traits.diameter == pytest.approx(35, rel=0.02)


@pytest.mark.parametrize("target", [{"size": "+25%"}, {"round": 0.92}, {"spike": "+1sd"}])
def test_a_model_without_guides_edits_by_gradients(unguided, target):
    result = unguided.try_edit("seed:1:ricinus_communis", **target)
    ((trait, wanted),) = result.requested.items()
    assert abs(result.measured[trait] - wanted) < abs(result.before[trait] - wanted) / 4
    assert result.measured["size"] == pytest.approx(
        (result.before | result.requested)["size"], rel=0.03
    )


def test_an_unreachable_target_stops_at_the_edge_and_says_so(lab):
    with pytest.warns(UserWarning, match="size .* is beyond what real grains reach"):
        grain = lab.edit("seed:1:ricinus_communis", size="-99%")
    assert grain.traits.diameter == pytest.approx(lab.model.card.traits["size"].low, rel=0.05)
    assert "try +2sd" in lab.try_edit(SMOOTH, spike="+25%").notes[-1]


def test_without_holding_the_other_traits_go_along(lab):
    def drift(hold):
        results = [lab.try_edit(grain, size="+60%", hold=hold) for grain in lab.samples(range(3))]
        assert np.median([one.measured["size"] / one.before["size"] for one in results]) > 1.55
        return np.mean([abs(one.measured["round"] - one.before["round"]) for one in results])

    assert drift(False) > 2 * drift(True)
    with pytest.raises(PollenError, match="hold takes"):
        lab.edit(SMOOTH, size="+5%", hold=["colour"])


def test_interpolation_passes_through_its_grains_on_straight_legs(lab):
    a, b, c = lab.samples([1, 2, 3])
    path = lab.interpolate(a, b, c, steps=4)
    assert path[::3] == [a, b, c] and all(step.traits for step in path)
    places = (path.w[:4] - a.w)[:, 0, 0] / (b.w - a.w)[0, 0]
    assert (np.diff(places) > 0.1).all()
    np.testing.assert_allclose(path[1].w, a.w + places[1] * (b.w - a.w), atol=1e-3)


def test_steps_are_even_in_looks_not_in_w():
    places = perceptual_positions(lambda places: places[:, None] ** 2, 5)
    assert places**2 == pytest.approx(np.linspace(0, 1, 5), abs=0.002)

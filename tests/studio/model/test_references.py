from dataclasses import replace

import numpy as np
import pytest

from studio import Scores
from studio.model.card import BUNDLED


def test_every_taxon_has_reference_grains_that_the_cnn_knows(lab):
    assert {one.taxon for one in lab.references} == set(lab.taxa)
    some = lab.references[::20]
    assert np.mean([lab.identify(one.latent).taxon == one.taxon for one in some]) > 0.8


@pytest.mark.parametrize("taxon", ["cosmos_caudatus", "serjania_erecta", "zea_mays"])
def test_a_sample_is_nearest_to_references_of_its_taxon_and_lies_near_its_range(lab, taxon):
    grain = lab.sample(0, taxon, truncation=0.5)
    assert lab.nearest(grain, 1)[0].taxon == taxon
    low, high = lab.real_ranges(taxon)["size"]
    assert 0.8 * low < grain.traits.diameter < 1.25 * high


def test_the_bundled_scores_are_the_bundled_models(lab):
    assert Scores.read(BUNDLED / "scores.json").model == lab.model.card.id


def test_a_latents_name_is_saved_with_it(lab, tmp_path):
    replace(lab.sample(1), name="Thymbra, slide 4").save(tmp_path / "one.npz")
    assert lab.grain(tmp_path / "one.npz").name == "Thymbra, slide 4"

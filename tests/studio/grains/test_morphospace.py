from pathlib import Path

import numpy as np
import pytest


def test_the_axes_are_principal_and_a_place_gives_its_grain(lab):
    space = lab.morphospace()
    assert np.cov(space.generated.places.T) == pytest.approx(np.eye(8), abs=0.12)
    assert (np.diff(space.shares) < 0).all()
    assert space.place(space.grain_at(1, -0.5))[:3] == pytest.approx([1, -0.5, 0], abs=1e-4)


def test_real_grains_lie_among_the_samples_of_their_taxon(lab):
    space = lab.morphospace()
    real, drawn = (
        np.array([cloud.places[np.equal(cloud.taxa, taxon)].mean(0) for taxon in lab.taxa])
        for cloud in (space.real, space.generated)
    )
    nearest = np.linalg.norm(real[:, None] - drawn, axis=2).argmin(1)
    assert np.mean(nearest == np.arange(len(real))) > 0.8
    assert space.generated.correlations == pytest.approx(space.real.correlations, abs=0.25)


def test_the_command_charts_another_collection_and_marks_grains(run, collection):
    found = run("morphospace", "seed:1", "--real", collection, "-o", "space.pdf", "--json")
    size, spike = (found["columns"].index(name) for name in ("diameter", "spike"))
    assert found["correlations"]["real"][size][spike] > 0.8  # The spiny ones are the large ones.
    assert len(found["marked"]) == 1 and Path("space.pdf").read_bytes().startswith(b"%PDF")

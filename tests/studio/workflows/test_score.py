import json
import os
import shutil
from pathlib import Path

import pytest
import torch
from torch_fidelity import feature_extractor_inceptionv3

from palynology.nn.feature_extractor import FeatureExtractor


def test_a_report_names_networks_and_counts_and_keeps_text_as_text(
    run, tiny_networks, collection, monkeypatch
):
    shutil.copytree(collection, "real")
    name = "a&b" if os.name == "nt" else "<b>&"
    Path("real/smooth").rename(f"real/{name}")
    run("prepare", "real", "--like", "bundled", "-o", "frames")
    scores = run(
        "score", "--real", "frames", "--samples", 10, *tiny_networks, "-o", "out", "--json"
    )
    assert scores == json.loads(Path("out/scores.json").read_text("utf-8"))
    assert (scores["fid_is_standard"], scores["js_log_base"]) == (False, 2)
    assert {"fid", "kid", "dino_distance", "precision", "recall", "js_bits"} <= {
        figure["name"] for figure in scores["figures"]
    }
    for figure in scores["figures"]:
        assert figure["network"] and (figure["samples"], figure["real_frames"]) == (10, 12)
    fid = scores["figures"][0]
    assert fid["baseline_count"] == 6 and fid["real_vs_real"] < fid["samples_vs_real"]
    assert scores["memorisation"]["share_close"] == 0
    probed = {row["taxon"]: row for row in scores["per_taxon"] if row["classifier"] == "probe"}
    assert probed[name]["real"] == 6 and sum(row["generated"] for row in probed.values()) == 10
    page = Path("out/report.html").read_text("utf-8")
    assert name not in page and "&amp;" in page and "not standard" in page and "http" not in page

    monkeypatch.setattr(FeatureExtractor, "__call__", None)  # The second time, features are cached.
    assert run("score", "--real", "frames", "--samples", 10, *tiny_networks, "--json") == scores


def test_a_model_that_copies_is_caught(run, tiny_networks):
    run("generate", "--seeds", "0-5", "-o", "same")
    run("generate", "--seeds", "100-105", "-o", "others")
    scores = run(
        "score", "--real", "same", "--test", "others", "--samples", 6, *tiny_networks, "--json"
    )
    copying = scores["memorisation"]
    assert copying["baseline"] == "test frames" and copying["share_close"] > 0.8
    assert copying["median_distance"] < 0.5 * copying["baseline_median_distance"]


def test_only_the_standard_weights_pass_as_standard(run, tiny_networks, collection, monkeypatch):
    extractor, asked = feature_extractor_inceptionv3.FeatureExtractorInceptionV3, []
    monkeypatch.setattr(extractor, "load_state_dict", lambda *_: None)  # It keeps random weights.
    monkeypatch.setattr(
        feature_extractor_inceptionv3,
        "load_state_dict_from_url",
        lambda url, **_: asked.append(url),
    )
    torch.manual_seed(0)
    options = ("--samples", 2, *tiny_networks[2:], "--network", "standard", "--json")
    scores = run("score", "--real", collection / "smooth", *options)
    assert "inception-2015-12-05" in asked[0]
    assert scores["fid_is_standard"] and "standard" in scores["fid_network"]


@pytest.mark.parametrize("option", ["--network", "--dino"])
def test_a_network_that_cannot_load_is_named(run, tiny_networks, collection, tmp_path, option):
    (tmp_path / "empty").mkdir()
    name = "local-dir:empty" if option == "--network" else "empty"
    assert f"cannot load {name}" in run(
        "score", "--real", collection, *tiny_networks, option, name, status=1
    )

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from palynology.core.errors import PollenError
from palynology.nn import checkpoints
from tests.training.toy import train
from training.monitor import Monitor


def same(first, second):
    torch.testing.assert_close(first, second, atol=0, rtol=0)


def test_ten_and_ten_steps_equal_twenty(tmp_path):
    (whole, _), (half, _) = train(tmp_path / "a", 80), train(tmp_path / "b", 40)
    assert not torch.equal(whole.networks.average.const, half.networks.average.const)
    resumed, kept = train(tmp_path / "b", 80)
    assert resumed.steps == 20 and kept == 80
    same(resumed.state(), whole.state())
    with pytest.raises(PollenError, match="unfinished run on other images"):
        train(tmp_path / "b", 120, identity=b"another")

    curves = EventAccumulator(str(tmp_path / "b" / "logs")).Reload()
    assert [point.step for point in curves.Scalars("quality/trunk_distance")] == [40, 80]
    (point,) = curves.Scalars("augment/probability")
    assert point.step == 64 and 0.15 <= point.value <= 0.75


def test_a_stop_between_steps_loses_none_of_them(tmp_path):
    def stop(_, done):
        if done >= 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, 16, report=stop)
    assert train(tmp_path, 4)[0].steps == 3


def test_a_full_disk_leaves_the_last_checkpoint(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    train(tmp_path, 4)
    before = (tmp_path / "checkpoint.safetensors").read_bytes()
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", full)
        train(tmp_path, 8)
    assert [path.read_bytes() for path in tmp_path.glob("*.safetensors")] == [before]
    assert train(tmp_path, 8)[0].steps == 2


def test_the_best_snapshot_outlives_a_collapse_and_a_resume(tmp_path, monkeypatch):
    distances = iter([9, 5, 5.2, 40, 30])
    monkeypatch.setattr(Monitor, "look", lambda _: next(distances))
    monkeypatch.setattr(checkpoints, "EVERY_S", 0)
    third = train(tmp_path, 12)[0].networks
    train(tmp_path, 16)
    last, kept = train(tmp_path, 20)
    assert kept == 12
    for part in ("average", "encoder", "discriminator"):
        same(getattr(last.networks, part).state_dict(), getattr(third, part).state_dict())


@pytest.mark.parametrize(("target", "bound"), [(-2, 0.75), (2, 0.15)])
def test_augmentation_adapts_within_its_bounds(tmp_path, target, bound):
    trainer, _ = train(tmp_path, 12, augment_target=target, augment_kimg=0.01)
    assert trainer.networks.augment == pytest.approx(bound)


def test_divergence_stops_with_a_message_and_spares_the_checkpoint(tmp_path):
    train(tmp_path, 4)
    with pytest.raises(PollenError, match=r"diverged.*NaN"):
        train(tmp_path, 10**6, rebuild_weight=float("nan"))
    assert train(tmp_path, 8)[0].networks.average.const.isfinite().all()


def test_two_workers_learn_one_model_and_resume_it(tmp_path):
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, *launch, "-m", "tests.training.toy"]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    first, second, resumed = (
        torch.load(tmp_path / f"{name}.pt") for name in ("whole-0", "whole-1", "halves-0")
    )
    assert first["counts"].tolist() == [4, 32]
    same(second, first)
    same(resumed, first)
    alone = train(tmp_path / "alone", 16)[0].networks
    assert not torch.equal(alone.generator.const, first["networks.generator.const"])

import pytest
import torch

from palynology.core.errors import PollenError
from palynology.core.parallel import in_parallel
from palynology.nn import devices
from palynology.nn.devices import best_device, using


@pytest.fixture
def cards(monkeypatch):
    """Two CUDA cards, of which those in the set work."""
    working, ones = {0, 1}, torch.ones

    def run(size, device):
        if device.index not in working:
            raise RuntimeError("CUDA error: no kernel image is available")
        return ones(size)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", run)
    devices._card.cache_clear()
    yield working
    devices._card.cache_clear()


def in_threads():
    return set(map(str, in_parallel(lambda _: best_device(), range(4))))


def test_every_thread_of_a_worker_uses_that_workers_card(cards, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert in_threads() == {"cuda:1"}


def test_a_card_that_is_too_old_gives_way_to_the_cpu_and_not_to_mps(cards):
    cards.clear()
    with using(None) as chosen, using("mps") as named:
        assert (chosen.type, named.type) == ("cpu", "mps")
    with pytest.raises(PollenError, match="this machine has mps, cpu"), using("cuda"):
        pass


def test_asking_for_the_cpu_holds_in_every_thread_until_the_work_ends(cards):
    with using("cpu"):
        assert in_threads() == {"cpu"}
    assert in_threads() == {"cuda:0"}


def test_training_on_the_cpu_never_touches_the_card(run, collection, monkeypatch):
    monkeypatch.setattr(devices, "_card", lambda: pytest.fail("it asked for the card"))
    toy = ("--kimg", 0.004, "--resolution", 64, "--width", 8, "--batch", 4)
    assert run("train", collection, *toy, "--device", "cpu", "-o", "m", "--json")["kimg"] > 0

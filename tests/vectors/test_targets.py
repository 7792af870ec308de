import pytest

from palynology.core.errors import PollenError
from vectors.targets import resolve


@pytest.mark.parametrize(
    ("target", "value"),
    [
        ("+25%", 50),
        ("-50 %", 20),
        ("+1sd", 48),
        ("−0.5 SD", 36),
        ("35um", 35),
        ("35 µm", 35),
        ("35", 35),
        (35.5, 35.5),
    ],
)
def test_targets(target, value):
    assert resolve("size", target, present=40, sd=8, unit="um") == value


@pytest.mark.parametrize(
    ("trait", "target", "cause"),
    [
        ("size", "35um", "not calibrated"),
        ("size", "25%", "add a sign"),
        ("spike", "+0.2", "needs % or sd"),
        ("round", "1px", "has no unit"),
        ("size", "nan", "write a target as"),
    ],
)
def test_unclear_targets_name_their_fault(trait, target, cause):
    with pytest.raises(PollenError, match=cause):
        resolve(trait, target, present=40, sd=8, unit="px")

"""Parse edit targets as users type them: ``+25%``, ``-1sd``, ``35um`` or ``0.9``."""

import math
import re

from palynology.core.errors import PollenError
from palynology.core.scale import Unit

_TARGET = re.compile(r"([+-]?)(\d+\.?\d*|\.\d+)(%|sd|um|px|)")


def resolve(trait: str, target: str | float, present: float, sd: float, unit: Unit) -> float:
    """Return the absolute value that ``target`` asks for, given the trait's ``present`` value."""
    text = target if isinstance(target, str) else f"{target:f}"
    # Case folding turns the micro sign into a Greek mu.
    match = _TARGET.fullmatch("".join(text.casefold().split()).replace("μ", "u").replace("−", "-"))
    if not match:
        example = f"35{unit}" if trait == "size" else "0.9"
        raise PollenError(f"{trait} {target!r}: write a target as +25%, -1sd or {example}")
    sign, digits, suffix = match.groups()
    number = float(sign + digits)
    if suffix == "sd":
        return present + number * sd
    if suffix == "%":
        if not sign and number:
            raise PollenError(f"{trait} {target!r}: add a sign, as in +{digits}% or -{digits}%")
        return present * (1 + number / 100)
    if sign:
        problem = "a change needs % or sd, and an absolute value has no sign"
        raise PollenError(f"{trait} {target!r}: {problem}")
    if suffix and trait != "size":
        raise PollenError(f"{trait} {target!r}: {trait} has no unit")
    if suffix not in ("", unit):
        state = "is not calibrated, so its size is in px" if unit == "px" else "is measured in um"
        raise PollenError(f"size {target!r}: this grain {state}")
    return number


def resolve_share(name: str, share: str | float) -> float:
    """Return a share of a vector, typed as ``+50%``, as a fraction. A number is one already."""
    if not isinstance(share, str) and math.isfinite(share):
        return float(share)
    match = re.fullmatch(
        r"([+-]?(?:\d{1,4}\.?\d*|\.\d+))\s*%", str(share).replace("−", "-").strip()
    )
    if not match:
        raise PollenError(f"{name} {share!r}: write a share of the vector, as in +50%")
    return float(match[1]) / 100

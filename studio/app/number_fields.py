"""Parse and validate the numbers that users type."""

import re

from studio import PollenError


def micrometres(text: str) -> float | None:
    """Parse a length such as "0.25", "0,25 µm" or "0.25 um/px". Return ``None`` if blank."""
    compact = "".join(text.casefold().split()).replace("μ", "u")
    digits = compact.removesuffix("/px").removesuffix("um")
    if not digits:
        return None
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", digits):
        problem = "the comma could mark thousands or decimals; use a point or none"
        raise PollenError(f"{text}: {problem}")
    try:
        value = float(digits.replace(",", "."))
    except ValueError:
        value = 0
    if not 1e-4 <= value <= 1e5:
        raise PollenError(f"{text}: type a positive number of µm, such as 0.25")
    return value


def whole(value: float | None, what: str, least: int, most: int = 2**31 - 1) -> int:
    """Return ``value`` as an integer within the limits, or raise an error that names ``what``."""
    if value is None or not least <= value <= most or value % 1:
        raise PollenError(f"{what} must be a whole number from {least} to {most:,}")
    return int(value)

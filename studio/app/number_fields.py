"""Numbers as visitors type them."""

import re

from studio import PollenError


def micrometres(text: str) -> float | None:
    """A length in µm as people type it; ``None`` if blank."""
    plain = (
        "".join(text.casefold().split()).replace("μ", "u").removesuffix("/px").removesuffix("um")
    )
    if not plain:
        return None
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", plain):
        raise PollenError(
            f"{text}: the comma could mark thousands or decimals; use a point or none"
        )
    try:
        value = float(plain.replace(",", "."))
    except ValueError:
        value = 0
    if not 1e-4 <= value <= 1e5:
        raise PollenError(f"{text}: type a positive number of µm, such as 0.25")
    return value


def whole(value: float | None, what: str, least: int, most: int = 2**31 - 1) -> int:
    if value is None or not least <= value <= most or value % 1:
        raise PollenError(f"{what} must be a whole number from {least} to {most:,}")
    return int(value)

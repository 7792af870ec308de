"""Converting the length units in microscope metadata to a pixel size in µm."""

import re

Length = tuple[float, str]

_PREFIXES = [  # Symbol, name, and µm per unit.
    ("p", "pico", 1e-6),
    ("n", "nano", 1e-3),
    ("u", "micro", 1),
    ("m", "milli", 1e3),
    ("c", "centi", 1e4),
    ("d", "deci", 1e5),
    ("", "", 1e6),
]
_UM = {f"{symbol}m": um for symbol, _, um in _PREFIXES}
_UM |= {name + metre: um for _, name, um in _PREFIXES for metre in ("meter", "metre")}
_UM |= {"micron": 1, "u": 1, "å": 1e-4, "angstrom": 1e-4, "ångström": 1e-4}
_UM |= {"thou": 25.4, "in": 25_400, "inch": 25_400, "inche": 25_400, "ft": 304_800}
_MAX_PIXEL_UM = 40  # A larger pixel size is really a print resolution: 600 dpi is 42 µm.


def pixel_um(across: Length, down: Length) -> tuple[float, float] | None:
    """Return a pixel's (width, height) in µm, or ``None`` if implausible for a microscope."""
    lengths = (amount * _UM.get(_normalise(unit), 0) for amount, unit in (across, down))
    width, height = (float(f"{length:.7g}") for length in lengths)  # Drop float32 rounding noise.
    return (width, height) if 0 < width < _MAX_PIXEL_UM and height > 0 else None


def _normalise(unit: str) -> str:
    """Normalise a unit. ImageJ writes µ as ``\\u00B5``, and case folding makes it a Greek mu."""
    unit = re.sub(r"\\u([0-9a-fA-F]{4})", lambda match: chr(int(match[1], 16)), unit)
    return unit.strip().casefold().replace("μ", "u").removesuffix("s")

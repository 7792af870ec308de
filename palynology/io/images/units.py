"""The size of a pixel, from the units that microscopes write."""

import re

Length = tuple[float, str]

_PREFIXES = {
    "p": "pico",
    "n": "nano",
    "u": "micro",
    "m": "milli",
    "c": "centi",
    "d": "deci",
    "": "",
}
_UM = {
    name: um
    for (short, long), um in zip(
        _PREFIXES.items(), (1e-6, 1e-3, 1, 1e3, 1e4, 1e5, 1e6), strict=True
    )
    for name in (f"{short}m", f"{long}meter", f"{long}metre")
}
_UM |= {"micron": 1, "u": 1, "å": 1e-4, "angstrom": 1e-4, "ångström": 1e-4}
_UM |= {"thou": 25.4, "in": 25_400, "inch": 25_400, "inche": 25_400, "ft": 304_800}
_COARSEST_UM = 40  # Coarser pixels are a dpi tag in disguise: 600 dpi makes 42 µm.


def pixel_um(across: Length, down: Length) -> tuple[float, float] | None:
    """``None`` unless these are a microscope's lengths."""
    lengths = (amount * _UM.get(_plain(unit), 0) for amount, unit in (across, down))
    width, height = (float(f"{length:.7g}") for length in lengths)  # Some are stored in 32 bits.
    return (width, height) if 0 < width < _COARSEST_UM and height > 0 else None


def _plain(unit: str) -> str:
    """ImageJ writes the micro sign as ``\\u00B5``, and case folding makes it a Greek mu."""
    unit = re.sub(r"\\u([0-9a-fA-F]{4})", lambda match: chr(int(match[1], 16)), unit)
    return unit.strip().casefold().replace("μ", "u").removesuffix("s")

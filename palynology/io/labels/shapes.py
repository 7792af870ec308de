"""Annotation shapes as N × 2 points that span a grain's box, and taxon names from their labels."""

import numpy as np

from palynology.core.picture import Floats

# Labels that name no taxon, which is then an attribute of each shape.
_GENERIC = {"", "pollen", "grain", "pollen grain", "pollen_grain", "object"}
_TAXON_WORDS = ("taxon", "taxa", "species", "genus", "class")


def rectangle(x: float, y: float, width: float, height: float, /) -> Floats:
    """Return the four corners of a rectangle whose top left corner is ``(x, y)``."""
    if width < 0 or height < 0:
        raise ValueError(f"a box of {width:g} × {height:g}")
    return np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * (width, height) + (x, y)


def between(x0: float, y0: float, x1: float, y1: float, /) -> Floats:
    return rectangle(x0, y0, x1 - x0, y1 - y0)


def centred(x: float, y: float, width: float, height: float, /) -> Floats:
    return rectangle(x - width / 2, y - height / 2, width, height)


def ellipse(x: float, y: float, radius_x: float, radius_y: float) -> Floats:
    angles = np.radians(np.arange(360))
    return np.column_stack([np.cos(angles), np.sin(angles)]) * (radius_x, radius_y) + (x, y)


def turned(points: Floats, degrees: float, about: Floats | None = None) -> Floats:
    """Rotate points clockwise on screen around ``about``, by default their mean."""
    about = points.mean(0) if about is None else about
    places = (points - about) @ [1, 1j] * np.exp(1j * np.radians(degrees))
    return np.column_stack([places.real, places.imag]) + about


def taxon_of(label: str, properties: dict[str, str]) -> str:
    """Return a shape's label, unless one of its properties clearly gives the taxon."""
    given = {name.casefold(): text for name, text in properties.items() if text.strip()}
    named = {word: given[name] for word in _TAXON_WORDS for name in given if word in name}
    if "species" in named and not {"taxon", "taxa"} & set(named):
        generic = label.casefold() in _GENERIC
        return binomial(named.get("genus", "" if generic else label), named["species"])
    if named and ("class" not in named or len(named) > 1 or label.casefold() in _GENERIC):
        return next(iter(named.values()))
    return next(iter(given.values())) if len(given) == 1 and label.casefold() in _GENERIC else label


def binomial(genus: str, species: str) -> str:
    """Join genus and epithet, which alone is ambiguous: Alnus and Salvia both have *glutinosa*."""
    first, _, rest = species.replace("_", " ").strip().partition(" ")
    if not genus.strip() or first.casefold() == genus.strip().casefold():
        return species
    if first.casefold() == f"{genus.strip()[0].casefold()}.":
        return f"{genus} {rest}"
    return species if rest and first.istitle() else f"{genus} {species}".strip()

"""QuPath: a GeoJSON file for each image."""

from pathlib import Path
from typing import Any

import numpy as np
import shapely
import shapely.geometry

from palynology.io.labels import shapes
from palynology.io.labels.fields import ImageLabels
from palynology.io.labels.image_index import ImageIndex

Json = dict[str, Any]


def sketch(file: Path, page: Json | list[Json], image_index: ImageIndex) -> ImageLabels:
    """A class that ends in a star is one that QuPath ignores.

    An outline with no class around others is the region in which they were sought.
    """
    made = ImageLabels(image_index.beside(file), file)
    features = page if isinstance(page, list) else page.get("features", [page])
    drawn = [
        (part, _taxon(feature.get("properties") or {}))
        for feature in features
        for part in shapely.get_parts(shapely.geometry.shape(feature["geometry"]))
    ]
    middles = shapely.STRtree(shapely.centroid([part for part, _ in drawn]))
    for part, taxon in drawn:
        corners = np.reshape(part.bounds, (2, 2))
        inside = [drawn[row][0] for row in middles.query(part, "contains")]
        if part.geom_type != "Polygon":
            made.no_area(part.geom_type.lower())
        elif taxon == "Ignore*":
            made.ignored.append(corners)
        elif taxon.endswith("*") or (not taxon and any(4 * one.area < part.area for one in inside)):
            made.notes.append("regions that are no grains are left out")
        else:
            made.shapes.append((corners, taxon))
    return made


def _taxon(properties: Json) -> str:
    stated = properties.get("classification") or {}
    stated = {"name": stated} if isinstance(stated, str) else stated
    *above, last = stated.get("names") or str(stated.get("name") or "").split(": ")
    name = (
        shapes.binomial(above[-1], last) if above and last.islower() else ": ".join([*above, last])
    )
    return name or str(properties.get("name") or "")

"""QuPath: a GeoJSON file for each image."""

from pathlib import Path
from typing import Any

import numpy as np
import shapely
import shapely.geometry

from palynology.io.labels import shapes
from palynology.io.labels.fields import RawLabels
from palynology.io.labels.image_index import ImageIndex

Json = dict[str, Any]


def raw_labels(file: Path, page: Json | list[Json], image_index: ImageIndex) -> RawLabels:
    """Read one image's raw labels, leaving out regions that are not grains.

    Those are classes ending in ``*``, which QuPath ignores, and unclassified outlines around
    other shapes, which delimit the area that was searched.
    """
    raw = RawLabels(image_index.beside(file), file)
    features = page if isinstance(page, list) else page.get("features", [page])
    drawn = [
        (part, _taxon(feature.get("properties") or {}))
        for feature in features
        for part in shapely.get_parts(shapely.geometry.shape(feature["geometry"]))
    ]
    centroids = shapely.STRtree(shapely.centroid([part for part, _ in drawn]))
    for part, taxon in drawn:
        corners = np.reshape(part.bounds, (2, 2))
        inside = [drawn[row][0] for row in centroids.query(part, "contains")]
        if part.geom_type != "Polygon":
            raw.no_area(part.geom_type.lower())
        elif taxon == "Ignore*":
            raw.ignored.append(corners)
        elif taxon.endswith("*") or (not taxon and any(4 * one.area < part.area for one in inside)):
            raw.notes.append("regions that are no grains are left out")
        else:
            raw.shapes.append((corners, taxon))
    return raw


def _taxon(properties: Json) -> str:
    stated = properties.get("classification") or {}
    stated = {"name": stated} if isinstance(stated, str) else stated
    *parents, last = stated.get("names") or str(stated.get("name") or "").split(": ")
    is_epithet = parents and last.islower()
    name = shapes.binomial(parents[-1], last) if is_epithet else ": ".join([*parents, last])
    return name or str(properties.get("name") or "")

"""The rival of synthetic slides: the same slides, made of real grains cut from their fields."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from palynology.core.budget import Report, track
from palynology.core.image_stack import spaced
from palynology.core.picture import Picture
from palynology.core.taxa import taxon_key
from palynology.detection.training_data import Likeness, Material
from palynology.io.collection import Specimen, by_image
from palynology.io.images import each_picture
from palynology.io.labels import Field
from palynology.morphometry.ruler import find_outline
from palynology.slides.backgrounds import Backgrounds
from palynology.slides.composition import Cutout, compose
from training.data.framing_law import Framing

_MOST_GRAINS = 3000


def pasted(
    real: Sequence[Field],
    synthetic: Sequence[Field],
    framing: Framing,
    likeness: Likeness,
    report: Report,
) -> Material:
    """A slide for each synthetic one, with as many grains of each taxon."""
    specimens = [Specimen(one.path, mark.taxon, mark.box) for one in real for mark in one.marks]
    specimens = [specimens[row] for row in spaced(len(specimens), _MOST_GRAINS)]
    cutouts = defaultdict(list)
    images = by_image(specimens)

    def cut_out(path: Path, picture: Picture) -> list[Cutout]:
        seen = [(one.taxon, find_outline(picture.pixels, one.box)) for one in images[path]]
        frames = [(taxon, framing.frame(picture, outline)) for taxon, outline in seen if outline]
        framed = [(frame, find_outline(frame.pixels), taxon) for taxon, frame in frames]
        return [Cutout(frame, outline, taxon) for frame, outline, taxon in framed if outline]

    for part in each_picture(cut_out, list(images), "Cutting out real grains", report):
        for cutout in part:
            cutouts[taxon_key(cutout.taxon)].append(cutout)
    material = Material(mark for field in synthetic for mark in field.marks)
    backgrounds, rng = Backgrounds(real), np.random.default_rng(0)
    for field in track(synthetic, "Pasting real grains", report):
        pools = filter(None, (cutouts[taxon_key(mark.taxon)] for mark in field.marks))
        if grains := [pool[rng.integers(len(pool))] for pool in pools]:
            picture, marks = compose(grains, field.width, rng, backgrounds)
            likeness.add(material, picture.pixels, marks)
    return material

"""The copy-paste baseline: slides composed of real grains cut from their fields."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from palynology.core.image_stack import spaced
from palynology.core.picture import Picture
from palynology.core.progress import OnProgress, track
from palynology.core.taxa import taxon_key
from palynology.detection.training_data import SlideAdapter, TrainingData
from palynology.io.collection import Specimen, by_image
from palynology.io.images import each_picture
from palynology.io.labels import Field
from palynology.morphometry.ruler import find_outline
from palynology.slides.backgrounds import Backgrounds
from palynology.slides.composition import Cutout, compose
from training.data.framing_law import Framing

_MAX_GRAINS = 3000


def pasted(
    real: Sequence[Field],
    synthetic: Sequence[Field],
    framing: Framing,
    likeness: SlideAdapter,
    report: OnProgress,
) -> TrainingData:
    """Compose a slide of real grains for each synthetic slide, with the same taxon counts."""
    specimens = [
        Specimen(one.path, annotation.taxon, annotation.box)
        for one in real
        for annotation in one.annotations
    ]
    specimens = [specimens[row] for row in spaced(len(specimens), _MAX_GRAINS)]
    cutouts = defaultdict(list)
    images = by_image(specimens)

    def cut_out(path: Path, picture: Picture) -> list[Cutout]:
        outlines = [(one.taxon, find_outline(picture.pixels, one.box)) for one in images[path]]
        frames = [(taxon, framing.frame(picture, found)) for taxon, found in outlines if found]
        framed = [(frame, find_outline(frame.pixels), taxon) for taxon, frame in frames]
        return [Cutout(frame, outline, taxon) for frame, outline, taxon in framed if outline]

    for part in each_picture(cut_out, list(images), "Cutting out real grains", report):
        for cutout in part:
            cutouts[taxon_key(cutout.taxon)].append(cutout)
    dataset = TrainingData(annotation for field in synthetic for annotation in field.annotations)
    backgrounds, rng = Backgrounds(real), np.random.default_rng(0)
    for field in track(synthetic, "Pasting real grains", report):
        pools = [cutouts[taxon_key(annotation.taxon)] for annotation in field.annotations]
        if grains := [pool[rng.integers(len(pool))] for pool in pools if pool]:
            picture, annotations = compose(grains, field.width, rng, backgrounds)
            likeness.add(dataset, picture.pixels, annotations)
    return dataset

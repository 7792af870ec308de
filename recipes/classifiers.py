"""Give a model its DINO and contour classifiers, and calibrate a CNN that saw all of its frames.

python -m recipes.classifiers MODEL FRAMES [--epochs 50]

Such a CNN has no held-back grains. So a twin learns without a fifth of them. Its temperature and
limit, which is in units of a typical training grain's distance, serve for both.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from palynology.classification.calibration import Caution, hold_back
from palynology.core.budget import Budget
from studio.model.card import weights_path
from studio.model.classifier import About
from studio.model.folder import Model
from studio.workflows.train_classifier import Lesson, caution_of, fit
from training.data.dataset import load_frames


def main(model: Model, source: Path, epochs: int) -> None:
    frames = load_frames(source)
    about = About("cnn", model.card.cnn_taxa, model.card.framing)
    for method in ("dino", "contour"):
        fit(model.folder, replace(about, method=method), Lesson.of(frames), Budget())
    lesson = Lesson(frames, *hold_back(frames.labels, 0.2))
    with tempfile.TemporaryDirectory() as scratch:
        fit(Path(scratch), about, lesson, Budget(images=epochs * len(lesson.kept)))
        twin = Caution.read(weights_path(Path(scratch), "cnn.caution"))
    own = caution_of(model.folder, about, replace(lesson, kept=np.arange(len(frames.labels))))
    caution = replace(own, temperature=twin.temperature, limit=twin.limit)
    caution.save(weights_path(model.folder, "cnn.caution"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Model)
    parser.add_argument("source", type=Path, metavar="frames")
    parser.add_argument("--epochs", type=int, default=50)
    main(**vars(parser.parse_args()))

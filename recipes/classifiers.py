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

from palynology.classification.calibration import Calibration, calibration_split
from palynology.core.budget import Budget
from palynology.io.files import weights_path
from studio.model.folder import Model, bundled_backbone
from training.classifiers.config import ClassifierConfig
from training.classifiers.fit import ClassifierData, calibrate_classifier, fit
from training.data.dataset import load_frames


def main(model: Model, source: Path, epochs: int) -> None:
    """Fit the classifiers. The CNN's temperature and limit come from a twin trained on 80%."""
    frames = load_frames(source)
    about = ClassifierConfig("cnn", model.card.cnn_taxa, model.card.framing)
    for method in ("dino", "contour"):
        fit(model.folder, replace(about, method=method), ClassifierData.of(frames), Budget())
    examples = ClassifierData(frames, *calibration_split(frames.labels, 0.2))
    with tempfile.TemporaryDirectory() as scratch:
        budget = Budget(images=epochs * len(examples.kept))
        fit(Path(scratch), about, examples, budget, backbone=bundled_backbone())
        twin = Calibration.read(weights_path(Path(scratch), "cnn.caution"))
    all_frames = replace(examples, kept=np.arange(len(frames.labels)))
    own = calibrate_classifier(model.folder, about, all_frames)
    calibration = replace(own, temperature=twin.temperature, limit=twin.limit)
    calibration.save(weights_path(model.folder, "cnn.caution"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Model)
    parser.add_argument("source", type=Path, metavar="frames")
    parser.add_argument("--epochs", type=int, default=50)
    main(**vars(parser.parse_args()))

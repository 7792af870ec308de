"""Give a finished model its guides, as a long run of `train` does at its end.

python -m recipes.guide MODEL FRAMES OUTPUT [--minutes 12]

FRAMES is the model's collection, prepared `--like MODEL`.
"""

import argparse
import math
import shutil
from pathlib import Path

from palynology.core.budget import Budget
from palynology.core.progress import no_progress
from studio.model.folder import Model
from studio.workflows.train import finish
from training.data.dataset import load_frames

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "frames", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--minutes", type=float, default=12)
    parser.add_argument("--samples", type=int, default=2190, help="for the vectors")
    options = parser.parse_args()
    shutil.copytree(Model(options.model).folder, options.output)
    frames, budget = load_frames(options.frames), Budget(options.minutes * 60)
    finish(options.output, frames, options.samples, budget, no_progress, steps=math.inf)

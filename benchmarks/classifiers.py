"""Compare the three classifiers with HOG + SVM: clean, noisy, ablated, and with few grains.

python -m benchmarks.classifiers TRAIN TEST [--minutes 6]

Trials run on all taxa and on every eleventh taxon. The trial with all taxa and grains uses the
bundled classifiers, so TRAIN must be their training set. `--minutes` is the time to train the
five-grain trial's generator from scratch. Noise is added after framing. It needs
`pip install ".[benchmarks]"`.
"""

import argparse
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from skimage.feature import hog
from skimage.util import random_noise
from sklearn.metrics import f1_score
from sklearn.svm import SVC

import studio
from palynology.classification import contour_cnn
from palynology.core.budget import Budget
from palynology.core.errors import raise_error
from palynology.core.image_stack import ImageStack
from palynology.core.picture import Floats, Picture, Pixels, grey, to_pixels
from palynology.core.progress import no_progress
from palynology.morphometry import contour_descriptors, contour_signal
from palynology.morphometry.outline import Outline
from palynology.morphometry.ruler import outline_frame
from palynology.nn import augment
from palynology.nn.tensors import from_tensor, to_tensor
from studio.model.classifier import Classifier
from studio.model.folder import bundled_backbone
from studio.workflows.prepare import frames_of
from training.classifiers.config import METHODS, ClassifierConfig
from training.classifiers.fit import ClassifierData, fit
from training.data.dataset import Frames

Predictor = Callable[[Pixels], np.ndarray]
_CNN_PASSES, _CNN_IMAGES = 30, (4000, 12_000)


def shifted(frames: Pixels) -> Pixels:
    """Randomise the hue over the whole wheel, and vary saturation, contrast and brightness."""
    torch.manual_seed(0)
    return from_tensor(augment.restain(to_tensor(frames), 10, 1))


def conditions(frames: Pixels) -> dict[str, Pixels]:
    """Return the frames under each test condition: clean, recoloured or noisy."""
    rng = np.random.default_rng(0)

    def noisy(images: Pixels, mode: str, **amount: float) -> Pixels:
        return to_pixels(255 * random_noise(images, mode, rng, **amount))

    corrupted = rng.random((*frames.shape[:3], 1)) < 0.02
    impulses = np.where(corrupted, rng.integers(256, size=frames.shape), frames)
    return {
        "clean": frames,
        "colours shifted": shifted(frames),
        "grey": np.stack([grey(frame) for frame in frames]),
        "Gaussian": (gaussian := noisy(frames, "gaussian", var=0.03**2)),
        "impulse": impulses.astype(np.uint8),
        "salt and pepper": noisy(frames, "s&p", amount=0.02),
        "speckle": noisy(frames, "speckle", var=0.05**2),
        "mixed": noisy(gaussian, "s&p", amount=0.02),
    }


def subset(frames: Frames, taxa: Sequence[str], most: int | None = None) -> Frames:
    """Keep only these taxa, with up to ``most`` frames of each."""
    names = np.array(list(frames.taxa))[frames.labels]
    rows = [row for taxon in taxa for row in np.flatnonzero(names == taxon)[:most]]
    labels = [list(taxa).index(names[row]) for row in rows]
    pixels = ImageStack(map(frames.pixels.one, rows))
    return replace(frames, pixels=pixels, taxa=dict(Counter(names[rows].tolist())), labels=labels)


def predictor(classifier: Classifier) -> Predictor:
    """Wrap a classifier as a function from frames to predicted labels."""
    return lambda frames: classifier.read(frames)[1].argmax(1)


def taught(method: str, examples: ClassifierData) -> Predictor:
    """Train a classifier, and return a function from frames to predicted labels."""
    if method == "hog":

        def features(frames: ImageStack | Pixels) -> Floats:
            return np.array([hog(grey(one)[..., 0], 9, (16, 16), (2, 2)) for one in frames])

        images, labels = replace(examples, kept=np.arange(len(examples.frames.labels))).examples()
        svm = SVC(C=10).fit(features(images), labels)
        return lambda frames: svm.predict(features(frames))
    config = ClassifierConfig(method, list(examples.frames.taxa), examples.frames.framing)
    cnn_images = float(np.clip(_CNN_PASSES * len(examples.kept), *_CNN_IMAGES))
    budget = Budget(images=cnn_images) if method == "cnn" else Budget()
    with tempfile.TemporaryDirectory() as folder:
        fit(Path(folder), config, examples, budget, backbone=bundled_backbone())
        return predictor(Classifier(Path(folder), config))


def text(named: np.ndarray, truth: Sequence[int]) -> str:
    """Format the accuracy and macro F1 of the predictions ``named``."""
    return f"{np.mean(named == truth):.1%} (F1 {f1_score(truth, named, average='macro'):.3f})"


def ablations(train: Frames, test: Frames) -> Iterator[str]:
    """Yield the contour classifier's scores with cleaning steps or descriptors left out."""
    columns = np.array([name.split("_")[0] for name in [*contour_descriptors.names(), "size"]])
    kinds, outlines = {"fourier", "cwt", "dwt"}, dict[bytes, Outline | None]()
    radial, filtered = contour_signal.radial_signal, contour_signal.filtered
    cleanings: dict[str, tuple[Callable[[Outline], Floats], list[set[str]]]] = {
        "raw": (radial, [kinds, *(kinds - {kind} for kind in sorted(kinds)), set()]),
        "filtered": (lambda outline: filtered(radial(outline)), [set()]),
        "filtered and corrected": (contour_signal.clean_signal, [set(), {"colour", "size"}]),
    }

    def cached_outline(frame: Pixels) -> Outline | None:
        if (key := frame.tobytes()) not in outlines:
            outlines[key] = outline_frame(frame)
        return outlines[key]

    for name, (clean, omissions) in cleanings.items():
        with (
            mock.patch.object(contour_descriptors, "clean_signal", clean),
            mock.patch.object(contour_cnn, "outline_frame", cached_outline),
        ):
            variants = contour_cnn.augmented_rows(train.pixels)
            rows = contour_cnn.rows_of(test.pixels)
        for omitted in omissions:
            keep = np.where(np.isin(columns, list(omitted)), np.nan, 1).astype(np.float32)
            budget = Budget(images=max(16_000, contour_cnn.EPOCHS * len(variants)))
            trained = contour_cnn.train_contour(variants * keep, train.labels, budget)
            named = trained.read(rows * keep)[1].argmax(1)
            yield f"{name}, without {sorted(omitted)}: {text(named, test.labels)}"


def synthetic_frames(few: Frames, minutes: float, folder: Path) -> Frames:
    """Train a generator on ``few``, and return ten synthetic frames of each taxon."""
    for row, label in enumerate(few.labels):
        (taxon_folder := folder / "few" / list(few.taxa)[label]).mkdir(parents=True, exist_ok=True)
        Picture(few.pixels.one(row), few.framing.scale).save(taxon_folder / f"{row}.png")
    studio.train(folder / "few", folder / "model", minutes=minutes)
    lab = studio.Studio.load(folder / "model")
    labels = [label for label in range(len(lab.taxa)) for _ in range(10)]
    # Sample directly: `export` would reject nearly everything from a barely trained generator.
    drawn = ImageStack(lab.model.draw(lab.model.sample(range(len(labels)), labels)))
    return replace(few, pixels=drawn, labels=labels)


def main(train: Path, test: Path, minutes: float, only_few: bool) -> None:
    lab = studio.Studio.load()
    known = frames_of(train, lab.model.card.framing, None, no_progress, raise_error)
    unseen = frames_of(test, lab.model.card.framing, None, no_progress, raise_error)
    sets = [list(known.taxa), list(known.taxa)[::11]]
    for taxa in () if only_few else sets:
        train_set, test_set = subset(known, taxa), subset(unseen, taxa)
        trials = conditions(test_set.pixels[:])
        for method in (*METHODS, "hog"):
            if taxa == lab.taxa and method in METHODS:
                predict = predictor(lab.classifier(method))
            else:
                predict = taught(method, ClassifierData.of(train_set))
            start = time.process_time()
            named = predict(trials["clean"])
            cost = 1000 * (time.process_time() - start) / len(named)
            altered = list(trials.items())[1:]
            rest = {name: f"{np.mean(predict(x) == test_set.labels):.1%}" for name, x in altered}
            summary = f"{text(named, test_set.labels)}, {cost:.1f} ms of a core; {rest}"
            print(f"{len(taxa)} taxa, {method}: {summary}", flush=True)
        for line in ablations(train_set, test_set):
            print(f"{len(taxa)} taxa, contour {line}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        crops = synthetic_frames(subset(known, sets[0], 5), minutes, Path(folder))
    for taxa in sets:
        few, test_set = subset(known, taxa, 5), subset(unseen, taxa)
        for method in (*METHODS, "hog"):
            trained = (taught(method, ClassifierData.of(few, added)) for added in (None, crops))
            results = [text(predict(test_set.pixels[:]), test_set.labels) for predict in trained]
            summary = f"{results[0]}; with crops {results[1]}"
            print(f"{len(taxa)} taxa, five grains, {method}: {summary}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--minutes", type=float, default=6)
    parser.add_argument("--only-few", action="store_true", help="only the five-grain trial")
    main(**vars(parser.parse_args()))

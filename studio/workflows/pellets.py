"""Classify a bee-pollen sample's producer from photographs of its pellets."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta
from PIL import Image

from palynology.core.errors import OnError, PollenError, raise_error
from palynology.core.picture import CORNERS, Floats, Picture, Pixels, save_as_figure
from palynology.core.progress import OnProgress, no_progress
from palynology.io.archives import Sources
from palynology.io.collection import list_specimens
from palynology.io.documents import read_document, write_document
from palynology.io.files import AnyPath, Paths, unique_stems
from palynology.io.images import each_picture, images_in
from palynology.io.outputs import new_folder
from palynology.io.tables.csv_file import Row, write_table
from palynology.io.tables.spreadsheet import read_numbers
from palynology.pellets import producers
from palynology.pellets.segmentation import Patch, segment
from studio.progress import with_progress
from studio.reports.pages import write_page
from studio.workflows.results import PelletSummary, ProducerPrediction

_FORMAT = 1
_MAX_PIXELS, _MIN_PIXELS = 5000, 200


@dataclass(frozen=True)
class PelletModel:
    """The contents of pellets.json."""

    space: str
    method: str
    reference: list[Annotated[list[float], Meta(min_length=7, max_length=7)]]  # Box and RGB.
    producers: list[str]
    palette: list[list[float]]
    shares: list[list[float]]  # Palette histogram of each training photograph.
    labels: list[int]  # Producer index of each training photograph.

    def __post_init__(self) -> None:
        consistent = (
            self.space in producers.SPACES
            and self.method in producers.METHODS
            and len(self.producers) > 1
            and set(self.labels) == set(range(len(self.producers)))
            and np.shape(self.palette)[1:] == (len(self.space),)
            and np.shape(self.shares) == (len(self.labels), len(self.palette))
        )
        if not consistent:
            raise ValueError("its parts do not go together")


@with_progress
def train_pellets(
    source: AnyPath,
    output: AnyPath,
    *,
    space: str = "uv",
    method: str = "svm",
    colours: int = 32,
    reference: AnyPath | None = None,
    overwrite: bool = False,
    report: OnProgress = no_progress,
    skip: OnError = raise_error,
) -> PelletSummary:
    """Train and cross-validate a classifier of bee-pollen producers on pellet colours.

    Args:
        source: Folder or zip of PRODUCER/SAMPLE/ folders. A photograph directly in PRODUCER/ is a
            sample of its own.
        output: Folder for pellets.json, report.json, report.html and masks/.
        space: Colour space: "uv", "luv", "hs" or "hsv".
        method: Classifier: "svm", "forest" or "mlp".
        colours: Palette size, 2 to 128.
        reference: CSV of a colour chart's patches: x0, y0, x1, y1 in px, and their true r, g, b.

    Returns: A `PelletSummary` of the cross-validation.
    Raises: PollenError for an invalid option, a photograph without pellets, fewer than two
        producers, or a producer with only one sample.
    """
    if space not in producers.SPACES or method not in producers.METHODS or not 2 <= colours <= 128:
        spaces, methods = ", ".join(producers.SPACES), ", ".join(producers.METHODS)
        raise PollenError(f"choose a space ({spaces}), a method ({methods}) and 2 to 128 colours")
    patches = [] if reference is None else read_numbers(Path(reference), (*CORNERS, "r", "g", "b"))
    with Sources(skip) as sources, new_folder(output, overwrite, [source]) as folder:
        root, found = sources.open(source), {}
        producer_of = {one.path: one.taxon for one in list_specimens(root, sources.skip)}
        paths = list(producer_of)
        for path, pixels in _pellet_pixels(paths, patches, folder, report, sources.skip):
            if len(pixels):
                found[path] = pixels
            else:
                sources.skip(PollenError(f"{path}: no pellets found"))
        depth = len((root if root.is_dir() else root.parent).parts)
        samples = ["/".join(path.parts[depth : depth + 2]) for path in found]
        taxa = [producer_of[path] for path in found]
        counts = Counter(dict(zip(samples, taxa, strict=True)).values())
        if len(counts) < 2 or min(counts.values()) < 2:
            raise PollenError(
                f"{source}: needs folders of two producers or more, with two samples or more each"
            )
        names, labels = np.unique(taxa, return_inverse=True)
        coordinates = [producers.coordinates(pixels, space) for pixels in found.values()]
        groups = np.array(samples)
        validation = producers.cross_validate(coordinates, labels, groups, method, colours)
        palette = producers.palette_of(coordinates, colours)
        shares = [producers.shares_of(one, palette).tolist() for one in coordinates]
        stored = PelletModel(
            space, method, patches, names.tolist(), palette.tolist(), shares, labels.tolist()
        )
        write_document(folder / "pellets.json", {"format": _FORMAT, "model": asdict(stored)})
        confusion = np.zeros((len(names),) * 2, int)
        np.add.at(confusion, (labels, validation.guesses), 1)
        summary = {name: value for name, value in vars(validation).items() if name != "guesses"}
        summary |= {
            "photographs": len(found),
            "samples": counts.total(),
            "producers": stored.producers,
            "confusion": confusion.tolist(),
        }
        write_document(folder / "report.json", summary)
        pooled: dict[str, list[Pixels]] = {}
        for sample, pixels in zip(samples, found.values(), strict=True):
            pooled.setdefault(sample, []).append(pixels)
        bars = [
            (sample, "", _swatches(np.concatenate(parts), space, palette))
            for sample, parts in pooled.items()
        ]
        write_page(folder / "report.html", "pellets.html", summary=summary, bars=bars)
    return PelletSummary(summary)


@with_progress
def predict_pellets(
    images: Paths,
    model: AnyPath,
    output: AnyPath,
    *,
    overwrite: bool = False,
    report: OnProgress = no_progress,
    skip: OnError = raise_error,
) -> list[ProducerPrediction]:
    """Predict the producer of the pellets in each photograph.

    Args:
        images: Image files, folders or zips.
        model: Folder from `train_pellets`.
        output: Folder for producers.csv, report.html and masks/.

    Returns: A `ProducerPrediction` for each photograph.
    Raises: PollenError if the model or an image is unreadable.
    """
    stored = read_document(Path(model, "pellets.json"), _FORMAT, PelletModel, "model")
    classifier = producers.fitted(stored.method, np.array(stored.shares), np.array(stored.labels))
    palette, rows, bars = np.array(stored.palette, np.float32), list[Row](), []
    with Sources(skip) as sources:
        paths = images_in(sources.open_all(images))
        inputs = [*paths, Path(model, "report.html")]
        folder = sources.enter_context(new_folder(output, overwrite, inputs))
        for path, pixels in _pellet_pixels(paths, stored.reference, folder, report, sources.skip):
            producer, file = None, sources.shown(path)
            if len(pixels):
                shares = producers.shares_of(producers.coordinates(pixels, stored.space), palette)
                producer = stored.producers[classifier.predict([shares])[0]]
                bars.append((file, producer, _swatches(pixels, stored.space, palette)))
            rows.append({"file": file, "producer": producer, "found": bool(len(pixels))})
        write_table(folder / "producers.csv", ("file", "producer", "found"), rows)
        write_page(folder / "report.html", "pellets.html", summary=None, bars=bars)
    return list(map(ProducerPrediction, rows))


def _pellet_pixels(
    paths: list[Path], reference: list[list[float]], folder: Path, report: OnProgress, skip: OnError
) -> Iterator[tuple[Path, Pixels]]:
    """Yield a shuffled sample of each photograph's pellet pixels, and save its mask in masks/."""
    patches = tuple(Patch((x0, y0, x1, y1), (r, g, b)) for x0, y0, x1, y1, r, g, b in reference)
    stems = unique_stems(paths)
    (folder / "masks").mkdir()

    def work(path: Path, picture: Picture) -> tuple[Path, Pixels]:
        pixels, mask = segment(picture.pixels, patches)
        shown = np.where(mask[..., None], pixels, pixels // 4 + np.array([110, 140, 190], np.uint8))
        save_as_figure(Image.fromarray(shown), folder / "masks" / f"{stems[path]}.jpg")
        chosen = np.random.default_rng(0).permutation(np.flatnonzero(mask))[:_MAX_PIXELS]
        return path, pixels.reshape(-1, 3)[chosen if len(chosen) >= _MIN_PIXELS else []]

    return each_picture(work, paths, "Finding pellets", report, skip)


def _swatches(pixels: Pixels, space: str, palette: Floats) -> list[tuple[str, float]]:
    """Return the mean hex colour and the share of each palette entry, in order of hue."""
    nearest = producers.nearest_colours(producers.coordinates(pixels, space), palette)
    order = np.argsort(np.arctan2(palette[:, 1], palette[:, 0]))
    parts = [pixels[nearest == colour] for colour in order if colour in nearest]
    return [(bytes(part.mean(0).astype(np.uint8)).hex(), len(part) / len(pixels)) for part in parts]

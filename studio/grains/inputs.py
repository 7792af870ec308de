"""Opening each form of grain (latent, picture, path or seed) as a latent or a picture."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from palynology.core.errors import PollenError, attempt, note
from palynology.core.picture import Picture
from palynology.core.progress import OnProgress, track
from palynology.io.archives import Sources
from palynology.io.files import SUFFIXES, AnyPath, find_images
from palynology.io.images import images_in, note_other_images, read_image
from palynology.morphometry.outline import Outline
from palynology.morphometry.ruler import find_outline
from projector.projection import STEPS
from studio.grains import projection
from studio.grains.batch import sampled
from studio.grains.latent import Latent
from studio.grains.latent_file import read_latents
from studio.model.folder import Model

Grain = Latent | Picture | AnyPath  # A path names an image or a latent file; "seed:42" a sample.
Grains = Iterable[Grain] | Grain  # A path may also name a folder, or a file of many latents.
Named = tuple[Latent | Picture, object]  # An opened grain, and its name for messages.
Outcome = Latent | PollenError
_PICTURE_SUFFIXES = (".png", ".target.png", ".tif", ".target.tif")


def open_all(model: Model, grain: Grain) -> list[Named]:
    if isinstance(grain, Latent):
        return [(grain, "this grain")]
    if isinstance(grain, str) and grain.startswith("seed:"):
        seed, _, taxon = grain.removeprefix("seed:").partition(":")
        if not seed.isdecimal() or len(seed) > 20:
            raise PollenError(f"{grain}: write a sample as seed:42, or seed:42:TAXON")
        return [(sampled(model, [int(seed)], taxon or None)[0], grain)]
    if not isinstance(grain, Picture) and is_latent_file(grain):
        return [(opened, grain) for opened in read_latents(grain, model)]
    return [open_image(grain)]


def open_one(model: Model, grain: Grain, um_per_px: float | None = None) -> Named:
    if isinstance(grain, list):
        raise PollenError("this takes one grain, not a batch")
    found = open_all(model, grain)
    if len(found) != 1:
        raise PollenError(f"{grain}: holds {len(found)} latents, but this takes one grain")
    opened, name = found[0]
    return opened.calibrated(um_per_px), name


def open_image(image: Picture | AnyPath, um_per_px: float | None = None) -> Named:
    if isinstance(image, Picture):
        return image.calibrated(um_per_px), "this picture"
    note_other_images(Path(image))
    return read_image(image, um_per_px), Path(image)


def outcomes_of(
    model: Model, grains: Grains, sources: Sources, report: OnProgress
) -> Iterator[Outcome]:
    """Yield a latent or an error for each grain, in order, projecting images in batches."""
    given = [grains] if isinstance(grains, Latent | Picture | str | os.PathLike) else grains
    listed = [one for grain in given for one in _expand(grain, sources)]
    size = projection.batch_size(model)
    for start in track(range(0, len(listed), size), "Projecting", report):
        opened = [attempt(open_all, model, one) for one in listed[start : start + size]]
        named = [one for part in opened if isinstance(part, list) for one in part]
        latents = iter(as_latents(model, named))
        for part in opened:
            yield from islice(latents, len(part)) if isinstance(part, list) else [part]


def _expand(grain: Grain, sources: Sources) -> Sequence[Grain]:
    """List the grains in a folder or zip, leaving out the pictures saved beside latent files."""
    if isinstance(grain, Latent | Picture) or not (folder := sources.open(grain)).is_dir():
        return [grain]
    files = find_images(folder, SUFFIXES | {".npz"})
    latents = filter(is_latent_file, files)
    beside = {path.with_suffix(end) for path in latents for end in _PICTURE_SUFFIXES}
    grains: list[Grain] = []
    for first, *rest in (images_in(path) for path in files if path not in beside):
        # An explicit "#1" suppresses the warning that the file holds further images.
        grains += [Path(f"{first}#1"), *rest] if rest else [first]
    return grains


def as_latents(model: Model, grains: Sequence[Named], steps: int = STEPS) -> list[Outcome]:
    """Pass this model's latents through, and project pictures and other models' latents."""
    outcomes: dict[int, Outcome] = {
        index: opened
        for index, (opened, _) in enumerate(grains)
        if isinstance(opened, Latent) and opened.model.card.id == model.card.id
    }
    rest = [index for index in range(len(grains)) if index not in outcomes]
    fits = projection.fit(model, [picture_of(grains[index][0]) for index in rest], steps)
    for index, fit in zip(rest, fits, strict=True):
        opened, name = grains[index]
        if fit is None:
            outcomes[index] = PollenError(f"{name}: no grain found")
            continue
        if isinstance(opened, Latent) or is_latent_file(str(name)):
            origin = f"comes from another model ({picture_of(opened).model_id})"
            note(f"{name} {origin}, so its picture is projected anew")
        if steps and fit.poor:
            note(f"{name} has a poor fit: {fit.fault}")
        stem = Path(name).stem if isinstance(name, Path) else ""
        outcomes[index] = replace(fit.latent, name=getattr(opened, "name", stem))
    return [outcomes[index] for index in range(len(grains))]


def picture_of(known: Latent | Picture) -> Picture:
    return known.picture if isinstance(known, Latent) else known


def outlined(
    model: Model, grain: Grain, um_per_px: float | None = None
) -> tuple[Picture, Outline | None]:
    """Return a grain's picture and outline, without projecting an image."""
    opened, _ = open_one(model, grain, um_per_px)
    if isinstance(opened, Latent):
        return opened.picture, opened.outline
    return opened, find_outline(opened.pixels)


def is_latent_file(path: AnyPath) -> bool:
    return Path(path).suffix.lower() == ".npz"

"""The Micrograph tab: upload a photograph, set its scale, pick a grain and project it."""

import math
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import gradio as gr
import numpy as np
from PIL import Image, ImageOps

import studio
from studio import Picked, Picture, PollenError, Projection, pick, read_image, save_table
from studio.app.downloads import Command, Download, in_formats
from studio.app.events import Events, tell
from studio.app.grains import SHELF_CAPACITY, Grain
from studio.app.markup import render, source
from studio.app.number_fields import micrometres
from studio.app.state import Context
from studio.app.uploads import MOST_PIXELS
from studio.app.views import shelf

_DISPLAY_PX = 1600  # The longer side of the displayed copy.
Point = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Micrograph:
    """An uploaded photograph, and what the user has done with it so far."""

    name: str
    picture: Picture  # With the scale that the file states.
    shown: str  # A reduced copy for display, as a data URL.
    um_per_px: float | None = None
    bar: tuple[Point, Point] | None = None
    picked: Picked | None = None
    fit: Projection | None = None
    grain: Grain | None = None  # Set once the fit is final.
    count: int = 0  # How many grains have been clicked so far.

    @property
    def cutting(self) -> Picture | None:
        """The crop of the picked grain, with the user's scale applied."""
        return self.picked.picture.calibrated(self.um_per_px) if self.picked else None


def build(ui: Events, shown: Any) -> None:
    with gr.Row(elem_classes="split"):
        field, fit = ui.pane("field", "field"), ui.pane("fit")
    ui.on(shown, show, [field, fit, ui.shelf])
    ui.on(field.upload, upload, [field, fit, ui.shelf], data=True)
    ui.on(field.act, act, [field, fit, ui.shelf], data=True)


def show(context: Context) -> tuple[str, str, str]:
    held: Micrograph | None = context.memory.get("micrograph")
    return render("field.html", held=held), _fit_html(context, held), shelf.show(context)


def upload(context: Context, batch: str) -> Iterator[Any]:
    """Read an uploaded photograph, and project its grain if one is found without a click."""
    with context.user.uploads.files(batch) as paths:
        if len(paths) != 1:
            raise PollenError("drop one photograph at a time here; Count and Train take many")
        picture = read_image(paths[0], most_pixels=MOST_PIXELS)
        if (count := len(studio.list_images(paths[0]))) > 1:
            tell(f"This is the first of {count} images in {paths[0].name}. Count takes them all.")
    image = Image.fromarray(picture.pixels)
    image.thumbnail((_DISPLAY_PX, _DISPLAY_PX))
    if np.ptp(np.asarray(image)) < 128:  # Stretch low contrast, for display only.
        image = ImageOps.autocontrast(image, preserve_tone=True)
    picked = pick(picture := replace(picture, pixels=_memory_mapped(picture.pixels, context)))
    yield from _project(context, Micrograph(paths[0].name, picture, source(image), picked=picked))


def _memory_mapped(pixels: np.ndarray, context: Context) -> np.ndarray:
    """Move pixels to a memory-mapped temporary file, which is deleted with the array."""
    with tempfile.TemporaryFile(dir=context.user.scratch) as file:
        pixels.tofile(file)
        file.flush()
        return np.memmap(file, np.uint8, "r", shape=pixels.shape)


def act(context: Context, data: dict[str, Any]) -> Iterator[Any]:
    """Handle a click on a grain, a typed scale or a measured scale bar, then project again."""
    held: Micrograph | None = context.memory.get("micrograph")
    if held is None:
        raise PollenError("this page is out of date; reload it")
    if data["action"] == "pick":
        picked = pick(held.picture, (float(data["x"]), float(data["y"])))
        if picked is None:
            raise PollenError("no grain found there; click near the middle of one")
        yield from _project(context, replace(held, picked=picked, grain=None, count=held.count + 1))
        return
    um_per_px, bar = micrometres(data["text"]), None
    if data["action"] == "bar":
        (x0, y0), (x1, y1) = data["points"]
        bar = (float(x0), float(y0)), (float(x1), float(y1))
        if um_per_px is None or math.dist(*bar) < 2:
            raise PollenError("click both ends of the scale bar, and type its length in µm")
        um_per_px /= math.dist(*bar)
    yield from _project(context, replace(held, um_per_px=um_per_px, bar=bar))


def _project(context: Context, held: Micrograph) -> Iterator[Any]:
    """Project the picked grain: yield a quick guess, then refine it and put it on the shelf."""
    previous, cutting = held.grain, held.cutting
    (guess,) = context.lab.fit([cutting], steps=0) if cutting else [None]
    if cutting and guess is None:
        raise PollenError("the ruler cannot outline that grain by itself; try another")
    context.memory["micrograph"] = held = replace(held, fit=guess, grain=None)
    yield render("field.html", held=held), _fit_html(context, held), gr.skip()
    (fit,) = context.lab.fit([cutting]) if cutting else [None]
    if fit is None or context.memory.get("micrograph") is not held:  # No fit, or superseded.
        return
    name = f"grain {held.count} of " * bool(held.count) + Path(held.name).stem
    grain, user_shelf = Grain.named(fit.latent, name), context.user.shelf
    context.memory["micrograph"] = held = replace(held, fit=fit, grain=grain)
    if previous:
        user_shelf.pop(previous.key, None)
    if fit.rebuilt and len(user_shelf) < SHELF_CAPACITY:
        user_shelf.keep(grain)
    yield gr.skip(), _fit_html(context, held), shelf.show(context)


def _fit_html(context: Context, held: Micrograph | None) -> str:
    if not (held and (fit := held.fit) and (cutting := held.cutting)):
        return render("fit.html", held=held, fit=None)
    original, rebuilt = context.lab.describe(cutting), context.lab.describe(fit.drawing)
    quality = {
        "psnr_db": fit.psnr_db,
        "mismatch": fit.mismatch,
        "fault": fit.fault,
        "detail": fit.detail,
    }
    rows = [{"file": held.name, **original.facts}, {"file": held.name, **rebuilt.facts, **quality}]
    files = in_formats("fit", lambda path: studio.save_fit(context.lab, fit, path))
    files["fit.csv"] = lambda path: save_table(rows, path)
    command = Command.of(context.lab, "project", [], "grain.png", "--figure", "png", "-o", "fit")
    download = Download(files, Command(command.words, {"grain.png": cutting.save}))
    return context.render("fit.html", held=held, fit=fit, original=original, download=download)

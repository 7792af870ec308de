"""The 5 × 5 grid and the interpolation strip, labelled and at true relative size."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from palynology.core.errors import PollenError
from palynology.core.progress import OnProgress, no_progress, track
from palynology.io.files import AnyPath, replacing
from palynology.io.outputs import FIGURES, STILLS, check_suffix
from palynology.io.own_figures import FIGURE
from studio.api import Studio
from studio.grains.grid import AMOUNTS, grid
from studio.grains.inputs import Grain
from studio.grains.latent import Latent
from studio.grains.results import Panel, Projection
from studio.progress import with_progress

_MAX_COLUMNS = 9


@with_progress
def save_grid(
    lab: Studio,
    grain: Grain,
    path: AnyPath,
    x: str = "size",
    y: str = "spike",
    hold: bool = True,
    report: OnProgress = no_progress,
) -> list[Panel]:
    """Make a grain's 5 × 5 `grid` of edits, and draw it labelled and at true relative size.

    Args:
        lab: The studio whose model is used.
        grain: The grain at the centre, in any form that `Studio` lists.
        path: The .png, .svg, .pdf or animated .gif to write or replace.
        x: The name in `lab.vectors` that rises from −100% at the left to +100% at the right.
        y: The name in `lab.vectors` that rises likewise from bottom to top.
        hold: Make measured edits that keep the other traits fixed. If false, add the plain vectors.
    Returns: The 25 panels, row by row from the top left.
    Raises: PollenError for another suffix, and as `grid` does.
    """
    check_suffix(path, FIGURES)
    return save_cells(lab, grid(lab, grain, x, y, hold, report), path, x, y)


@with_progress
def save_cells(lab: Studio, cells: Sequence[Latent], path: AnyPath, x: str, y: str) -> list[Panel]:
    """Draw the latents that `grid` returned, as `save_grid` does.

    Args:
        lab: The studio that measures and names the grains.
        cells: The 25 latents, row by row from the top left.
        path: The .png, .svg, .pdf or animated .gif to write or replace.
        x: The label of the horizontal direction.
        y: The label of the vertical direction.
    Returns: A panel for each cell.
    Raises: PollenError for another suffix.
    """
    check_suffix(path, FIGURES)
    panels = lab.describe_all(cells)
    side = len(AMOUNTS)
    if _is_gif(path):  # Reverse every other row, so that successive frames are neighbours.
        rows = [panels[start : start + side] for start in range(0, len(panels), side)]
        _animate([one for number, row in enumerate(rows) for one in row[:: (-1) ** number]], path)
        return panels
    figure, axes = _figure(panels, side, _widest_spans(panels))
    for index, amount in enumerate(AMOUNTS):
        across, up = axes[index], axes[(side - 1 - index) * side]
        share = f"{amount:+.0%}".replace("-", "−") if amount else "0%"
        across.set_title(f"{x} {share}", fontsize=10, parse_math=False)
        up.set_ylabel(f"{y} {share}", fontsize=10, parse_math=False)
    save_figure(figure, path, _provenance(panels))
    return panels


@with_progress
def save_strip(
    lab: Studio, latents: Sequence[Latent], path: AnyPath, report: OnProgress = no_progress
) -> list[Panel]:
    """Draw latents side by side, labelled and at true relative size, up to nine in a row.

    Args:
        lab: The studio that measures and names the grains.
        latents: The grains, such as the result of `Studio.interpolate`.
        path: The .png, .svg or .pdf to write or replace, or a .gif that plays forwards and back.
    Returns: A panel for each latent.
    Raises: PollenError for another suffix, or if there are no latents.
    """
    check_suffix(path, FIGURES)
    panels = lab.describe_all(latents, report)
    if not panels:
        raise PollenError("a strip needs a grain")
    if _is_gif(path):
        _animate(panels, path, report)
    else:
        figure, _ = _figure(panels, min(len(panels), _MAX_COLUMNS), _widest_spans(panels))
        save_figure(figure, path, _provenance(panels))
    return panels


def save_fit(lab: Studio, fit: Projection, path: AnyPath) -> None:
    """Draw a projection's framed original, its reconstruction and their difference.

    Args:
        lab: The studio that measures and names the grains.
        fit: A result of `Studio.fit`, other than `None`.
        path: The .png, .svg or .pdf to write or replace.
    Raises: PollenError for another suffix.
    """
    check_suffix(path, STILLS)
    panels = [replace(lab.describe(fit.target), traits=fit.original), lab.describe(fit.latent)]
    figure, axes = _figure([*panels, panels[1]], 3, _widest_spans(panels))
    axes[2].clear()
    axes[2].imshow(fit.difference, interpolation="lanczos")
    axes[2].set(xticks=[], yticks=[])
    verdict = "poor fit" if fit.poor else "good fit"
    axes[2].set_xlabel(f"{verdict}, {fit.psnr_db:.1f} dB", fontsize=6.5, labelpad=2)
    for one, title in zip(axes, ("Original", "Reconstruction", "Difference"), strict=True):
        one.set_title(title, fontsize=10)
    save_figure(figure, path, _provenance(panels))


def save_figure(figure: Figure, path: AnyPath, title: str) -> None:
    with replacing(path) as draft:
        metadata = {"Software": FIGURE} if draft.suffix.lower() == ".png" else {}
        figure.savefig(draft, metadata=metadata | {"Title": title})


def _is_gif(path: AnyPath) -> bool:
    return Path(path).suffix.lower() == ".gif"


def _animate(panels: Sequence[Panel], path: AnyPath, report: OnProgress = no_progress) -> None:
    frames, widest = [], _widest_spans(panels)
    figure, (axes,) = _figure(panels[:1], 1, widest, inches=2.6)
    canvas = FigureCanvasAgg(figure)
    for panel in track(panels, "Drawing frames", report):
        for artist in (*axes.images, *axes.lines, *axes.texts):
            artist.remove()
        _draw_panel(axes, panel, widest[panel.picture.scale.unit])
        figure.texts[0].set_text(_provenance([panel]))
        canvas.draw()
        frames.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB").quantize())
    with replacing(path) as draft:
        first, rest = frames[0], frames[1:] + frames[-2:0:-1]
        comment = f"{FIGURE}: {_provenance(panels)}"
        first.save(draft, save_all=True, append_images=rest, duration=150, loop=0, comment=comment)


def _widest_spans(panels: Sequence[Panel]) -> dict[str, float]:
    """Return the widest span in each unit, which sets the common scale of that unit's panels."""
    units = {panel.picture.scale.unit for panel in panels}
    return {
        unit: max(panel.span for panel in panels if panel.picture.scale.unit == unit) or 1
        for unit in units
    }


def _provenance(panels: Sequence[Panel]) -> str:
    kinds = ", ".join(sorted({panel.picture.kind for panel in panels} - {"real"}))
    return f"Generated ({kinds}) by model {panels[-1].picture.model_id}"


def _figure(
    panels: Sequence[Panel], columns: int, widest: dict[str, float], inches: float = 1.8
) -> tuple[Figure, list[Axes]]:
    rows, left, top, caption, foot = -(-len(panels) // columns), 0.35, 0.35, 0.38, 0.25
    width, height = 2 * left + columns * inches, top + rows * (inches + caption) + foot
    figure, axes = Figure((width, height), dpi=130), []
    for index, panel in enumerate(panels):
        x = left + index % columns * inches
        y = height - top - inches - index // columns * (inches + caption)
        box = x / width, y / height, 0.98 * inches / width, 0.98 * inches / height
        axes.append(figure.add_axes(box))
        _draw_panel(axes[-1], panel, widest[panel.picture.scale.unit])
    footer, fontsize = _provenance(panels), 6.5 if columns == 1 else 9
    figure.text(0.5, 0.08 / height, footer, ha="center", fontsize=fontsize, color="0.35")
    return figure, axes


def _draw_panel(axes: Axes, panel: Panel, widest: float) -> None:
    half, pixels = (panel.span / widest or 1) / 2, panel.picture.pixels
    background = panel.picture.background
    axes.set(xlim=(-0.5, 0.5), ylim=(-0.5, 0.5), xticks=[], yticks=[], facecolor=background / 255)
    # Fade the frame's edge into the panel's background.
    edge = np.minimum(np.arange(len(pixels)), np.arange(len(pixels))[::-1]).clip(max=5) * 51
    rgba = np.dstack([pixels, np.minimum.outer(edge, edge)])
    axes.imshow(rgba, extent=(-half, half, -half, half), interpolation="lanczos")
    axes.set_xlabel("\n".join(panel.caption), fontsize=6.5, parse_math=False, labelpad=2)
    axes.spines[:].set_visible(False)
    if panel.traits and panel.traits.unit == "um":
        length = float(f"{widest / 5:.1g}")
        ink = "black" if background.mean() > 110 else "white"
        axes.plot([-0.46, -0.46 + length / widest], [-0.46] * 2, color=ink, solid_capstyle="butt")
        axes.text(-0.46, -0.44, f"{length:g} µm", color=ink, fontsize=6)

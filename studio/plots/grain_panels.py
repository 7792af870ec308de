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

_LONGEST_ROW = 9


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
    """The grain from −100% to +100% along two traits or vectors. Returns the panels row by row."""
    check_suffix(path, FIGURES)
    return save_cells(lab, grid(lab, grain, x, y, hold, report), path, x, y)


@with_progress
def save_cells(lab: Studio, cells: Sequence[Latent], path: AnyPath, x: str, y: str) -> list[Panel]:
    """The figure of a grid that is made already."""
    check_suffix(path, FIGURES)
    shown = lab.describe_all(cells)
    side = len(AMOUNTS)
    if _is_gif(path):  # To and fro along the rows, so that each frame follows from the last.
        rows = [shown[start : start + side] for start in range(0, len(shown), side)]
        _animate([one for number, row in enumerate(rows) for one in row[:: (-1) ** number]], path)
        return shown
    figure, axes = _figure(shown, side, _widest(shown))
    for index, amount in enumerate(AMOUNTS):
        across, up = axes[index], axes[(side - 1 - index) * side]
        share = f"{amount:+.0%}".replace("-", "−") if amount else "0%"
        across.set_title(f"{x} {share}", fontsize=10, parse_math=False)
        up.set_ylabel(f"{y} {share}", fontsize=10, parse_math=False)
    save_figure(figure, path, _origin(shown))
    return shown


@with_progress
def save_strip(
    lab: Studio, latents: Sequence[Latent], path: AnyPath, report: OnProgress = no_progress
) -> list[Panel]:
    """Latents side by side or, as a ``.gif``, one after another and back."""
    check_suffix(path, FIGURES)
    shown = lab.describe_all(latents, report)
    if not shown:
        raise PollenError("a strip needs a grain")
    if _is_gif(path):
        _animate(shown, path, report)
    else:
        figure, _ = _figure(shown, min(len(shown), _LONGEST_ROW), _widest(shown))
        save_figure(figure, path, _origin(shown))
    return shown


def save_fit(lab: Studio, fit: Projection, path: AnyPath) -> None:
    """The framed original, its reconstruction, and their difference."""
    check_suffix(path, STILLS)
    shown = [replace(lab.describe(fit.target), traits=fit.original), lab.describe(fit.latent)]
    figure, axes = _figure([*shown, shown[1]], 3, _widest(shown))
    axes[2].clear()
    axes[2].imshow(fit.difference, interpolation="lanczos")
    axes[2].set(xticks=[], yticks=[])
    verdict = "poor fit" if fit.poor else "good fit"
    axes[2].set_xlabel(f"{verdict}, {fit.psnr_db:.1f} dB", fontsize=6.5, labelpad=2)
    for one, title in zip(axes, ("Original", "Reconstruction", "Difference"), strict=True):
        one.set_title(title, fontsize=10)
    save_figure(figure, path, _origin(shown))


def save_figure(figure: Figure, path: AnyPath, title: str) -> None:
    with replacing(path) as draft:
        annotation = {"Software": FIGURE} if draft.suffix.lower() == ".png" else {}
        figure.savefig(draft, metadata=annotation | {"Title": title})


def _is_gif(path: AnyPath) -> bool:
    return Path(path).suffix.lower() == ".gif"


def _animate(shown: Sequence[Panel], path: AnyPath, report: OnProgress = no_progress) -> None:
    frames, widest = [], _widest(shown)
    figure, (axes,) = _figure(shown[:1], 1, widest, inches=2.6)
    canvas = FigureCanvasAgg(figure)
    for panel in track(shown, "Drawing frames", report):
        for artist in (*axes.images, *axes.lines, *axes.texts):
            artist.remove()
        _show(axes, panel, widest[panel.picture.scale.unit])
        figure.texts[0].set_text(_origin([panel]))
        canvas.draw()
        frames.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB").quantize())
    with replacing(path) as draft:
        rest = frames[1:] + frames[-2:0:-1]
        comment = f"{FIGURE}: {_origin(shown)}"
        frames[0].save(
            draft, save_all=True, append_images=rest, duration=150, loop=0, comment=comment
        )


def _widest(shown: Sequence[Panel]) -> dict[str, float]:
    """The span that every panel in a unit is drawn to."""
    units = {panel.picture.scale.unit for panel in shown}
    return {
        unit: max(panel.span for panel in shown if panel.picture.scale.unit == unit) or 1
        for unit in units
    }


def _origin(shown: Sequence[Panel]) -> str:
    kinds = ", ".join(sorted({panel.picture.kind for panel in shown} - {"real"}))
    return f"Generated ({kinds}) by model {shown[-1].picture.model_id}"


def _figure(
    shown: Sequence[Panel], columns: int, widest: dict[str, float], inches: float = 1.8
) -> tuple[Figure, list[Axes]]:
    rows, left, top, caption, foot = -(-len(shown) // columns), 0.35, 0.35, 0.38, 0.25
    width, height = 2 * left + columns * inches, top + rows * (inches + caption) + foot
    figure, axes = Figure((width, height), dpi=130), []
    for index, panel in enumerate(shown):
        x, y = (
            left + index % columns * inches,
            height - top - inches - index // columns * (inches + caption),
        )
        axes.append(
            figure.add_axes((x / width, y / height, 0.98 * inches / width, 0.98 * inches / height))
        )
        _show(axes[-1], panel, widest[panel.picture.scale.unit])
    figure.text(
        0.5,
        0.08 / height,
        _origin(shown),
        ha="center",
        fontsize=6.5 if columns == 1 else 9,
        color="0.35",
    )
    return figure, axes


def _show(axes: Axes, panel: Panel, widest: float) -> None:
    half, pixels = (panel.span / widest or 1) / 2, panel.picture.pixels
    axes.set(
        xlim=(-0.5, 0.5),
        ylim=(-0.5, 0.5),
        xticks=[],
        yticks=[],
        facecolor=panel.picture.background / 255,
    )
    # The frame's edge fades into the plain ground around it.
    edge = np.minimum(np.arange(len(pixels)), np.arange(len(pixels))[::-1]).clip(max=5) * 51
    axes.imshow(
        np.dstack([pixels, np.minimum.outer(edge, edge)]),
        extent=(-half, half, -half, half),
        interpolation="lanczos",
    )
    axes.set_xlabel("\n".join(panel.caption), fontsize=6.5, parse_math=False, labelpad=2)
    axes.spines[:].set_visible(False)
    if panel.traits and panel.traits.unit == "um":
        length = float(f"{widest / 5:.1g}")
        ink = "black" if panel.picture.background.mean() > 110 else "white"
        axes.plot([-0.46, -0.46 + length / widest], [-0.46] * 2, color=ink, solid_capstyle="butt")
        axes.text(-0.46, -0.44, f"{length:g} µm", color=ink, fontsize=6)

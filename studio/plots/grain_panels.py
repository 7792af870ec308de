"""Figures of grains: the grid of edits, the strip of a morph, and a projection's fit."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import batched

from palynology.core.errors import PollenError
from palynology.core.progress import OnProgress, no_progress
from palynology.io.files import AnyPath
from palynology.io.outputs import FIGURES, STILLS, check_suffix
from studio.api import Studio
from studio.grains.grid import Axis, AxisValues, Grid, grid
from studio.grains.inputs import Grain
from studio.grains.latent import Latent
from studio.grains.results import Panel, Projection
from studio.plots.panel_layout import Layout, in_rows, is_gif, provenance, save_figure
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
    *,
    x_values: AxisValues = None,
    y_values: AxisValues = None,
    caption: str | None = None,
    original: bool = False,
) -> list[Panel]:
    """Make a grain's `grid` of edits, and draw it labelled and at true relative size.

    Args:
        lab, grain, x, y, hold, x_values, y_values: As in `grid`.
        path: The .png, .svg, .pdf or animated .gif to write or replace.
        caption, original: As in `save_cells`.
    Returns: A panel for each cell, row by row from the top left.
    Raises: PollenError for another suffix, and as `grid` does.
    """
    check_suffix(path, FIGURES)
    cells = grid(lab, grain, x, y, hold, report, x_values=x_values, y_values=y_values)
    return save_cells(lab, cells, path, x, y, caption=caption, original=original)


@with_progress
def save_cells(
    lab: Studio,
    cells: Sequence[Latent],
    path: AnyPath,
    x: str,
    y: str,
    *,
    caption: str | None = None,
    original: bool = False,
) -> list[Panel]:
    """Draw the latents that `grid` returned. The headings state what their cells measure.

    Args:
        lab: The studio that measures and names the grains.
        cells: A `Grid`, or any 25 latents, row by row from the top left.
        path: The .png, .svg, .pdf or animated .gif to write or replace.
        x, y: The names of the horizontal and the vertical direction.
        caption: The text under each grain; see `Panel.labelled`. An empty one hides the captions.
        original: Show the unedited grain beside the grid, or first in a GIF.
    Returns: A panel for each cell.
    Raises: PollenError for another suffix, or another number of latents.
    """
    check_suffix(path, FIGURES)
    if not isinstance(cells, Grid):
        if len(cells) != 25:
            raise PollenError(f"a grid needs 25 latents, or the result of `grid`, not {len(cells)}")
        cells = Grid(cells, cells[12], Axis.of_shares(x), Axis.of_shares(y))
    panels, columns = lab.describe_all(cells), len(cells.x.values)
    unedited = [lab.describe(cells.original)] if original else []
    if is_gif(path):  # Reverse every other row, so that successive frames are neighbours.
        rows = enumerate(batched(panels, columns, strict=True))
        Layout(unedited + [one for n, row in rows for one in row[:: (-1) ** n]], caption).animate(
            path
        )
        return panels
    places = [(column + 1.25 * original, row) for column, row in in_rows(len(panels), columns)]
    figure, axes = Layout(panels + unedited, caption).figure(
        [*places, *[(0, places[-1][1] / 2)] * original]
    )
    for one, heading in zip(axes, cells.column_headings, strict=False):
        one.set_title(heading, fontsize=10, parse_math=False)
    for one, heading in zip(axes[::columns], cells.row_headings, strict=False):
        one.set_ylabel(heading, fontsize=10, parse_math=False)
    if original:
        axes[-1].set_title("Original", fontsize=10)
    save_figure(figure, path, provenance(panels))
    return panels


@with_progress
def save_strip(
    lab: Studio,
    latents: Sequence[Latent],
    path: AnyPath,
    report: OnProgress = no_progress,
    *,
    caption: str | None = None,
    titles: Sequence[str] = (),
) -> list[Panel]:
    """Draw latents side by side, labelled and at true relative size, up to nine in a row.

    Args:
        lab: The studio that measures and names the grains.
        latents: The grains, such as the result of `Studio.interpolate`, or a grain and its edit.
        path: The .png, .svg or .pdf to write or replace, or a .gif that plays forwards and back.
        caption: The text under each grain; see `Panel.labelled`. An empty one hides the captions.
        titles: A line above each of the first grains, except in a GIF.
    Returns: A panel for each latent.
    Raises: PollenError for another suffix, or if there are no latents.
    """
    check_suffix(path, FIGURES)
    panels = lab.describe_all(latents, report)
    if not panels:
        raise PollenError("a strip needs a grain")
    if is_gif(path):
        Layout(panels, caption).animate(path, report)
        return panels
    figure, axes = Layout(panels, caption).figure(in_rows(len(panels), _MAX_COLUMNS))
    for one, title in zip(axes, titles, strict=False):
        one.set_title(title, fontsize=10, parse_math=False)
    save_figure(figure, path, provenance(panels))
    return panels


def save_fit(lab: Studio, fit: Projection | None, path: AnyPath) -> None:
    """Draw a projection's framed original, its drawing from w alone, and their difference.

    Args:
        lab: The studio that measures and names the grains.
        fit: A result of `Studio.fit`.
        path: The .png, .svg or .pdf to write or replace.
    Raises: PollenError for another suffix, or if `fit` is `None` because no grain was found.
    """
    check_suffix(path, STILLS)
    if fit is None:
        raise PollenError("no grain was found in this picture, so there is no fit to draw")
    original, drawn = (
        replace(lab.describe(fit.target), traits=fit.original),
        lab.describe(fit.latent.without_photograph),
    )
    figure, axes = Layout([original, drawn, drawn]).figure(in_rows(3, 3))
    axes[2].clear()
    axes[2].imshow(fit.difference, interpolation="catrom")
    axes[2].set(xticks=[], yticks=[])
    verdict = fit.without_photograph.fault or "good fit"
    axes[2].set_xlabel(f"{verdict}\n{fit.psnr_db:.1f} dB", fontsize=6.5, labelpad=2)
    for one, title in zip(axes, ("Original", "From w alone", "Difference"), strict=True):
        one.set_title(title, fontsize=10)
    save_figure(figure, path, provenance([drawn]))

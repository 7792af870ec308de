"""The morphospace as a figure."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from palynology.core.picture import contact_sheet
from palynology.io.files import AnyPath
from palynology.io.outputs import STILLS, check_suffix
from studio.grains.batch import Latents
from studio.grains.latent import Latent
from studio.grains.morphospace import Cloud, Morphospace
from studio.plots.panel_layout import save_figure
from studio.progress import with_progress

_MOSAIC_SDS = np.linspace(-2.4, 2.4, 7)  # Positions of the mosaic's grains on each axis.


@with_progress
def save_morphospace(space: Morphospace, path: AnyPath, marked: Sequence[Latent] = ()) -> None:
    """Plot grains on the first two axes, a mosaic of generated grains, and trait correlations.

    Args:
        space: The result of `Studio.morphospace`.
        path: The .png, .svg or .pdf to write or replace.
        marked: Latents to mark with numbered stars.
    Raises: PollenError for another suffix, or if a marked latent is another model's.
    """
    check_suffix(path, STILLS)
    figure = Figure((12.5, 11), dpi=110, layout="constrained")
    (points, mosaic), (real, generated) = figure.subplots(2, 2, height_ratios=(3, 2))
    _scatter(points, space)
    grains = Latents(space.grain_at(x, y) for y in _MOSAIC_SDS[::-1] for x in _MOSAIC_SDS)
    edge = _MOSAIC_SDS[-1] + (_MOSAIC_SDS[1] - _MOSAIC_SDS[0]) / 2
    sheet = contact_sheet([picture.pixels for picture in grains.pictures], len(_MOSAIC_SDS))
    mosaic.imshow(sheet, extent=(-edge, edge, -edge, edge))
    mosaic.set_title("Generated at each place, with the other axes at their mean")
    for number, latent in enumerate(marked, 1):
        x, y = space.place(latent)[:2]
        points.plot(x, y, "*", markersize=15, color="white", markeredgecolor="black")
        points.annotate(str(number), (x, y), (7, 5), textcoords="offset points", weight="bold")
    x, y = (f"axis {n + 1}, in SDs ({space.shares[n]:.0%} of the variance of w)" for n in (0, 1))
    for axes in (points, mosaic):
        axes.set(xlabel=x, ylabel=y)
    _correlations(real, "real", space.real, space.columns)
    _correlations(generated, "generated", space.generated, space.columns)
    title = f"Morphospace of model {space.model.card.id}"
    figure.suptitle(title)
    save_figure(figure, path, title)


def _scatter(axes: Axes, space: Morphospace) -> None:
    x, y = space.generated.places.T[:2]
    axes.scatter(x, y, s=5, color="0.82", label="generated")
    if space.real:
        taxa = np.unique(space.real.taxa, return_inverse=True)[1]
        label = "real, coloured by taxon" if taxa.any() else "real"
        x, y = space.real.places.T[:2]
        axes.scatter(x, y, s=7, c=taxa % 10, cmap="tab10", vmax=9, label=label)
    axes.legend(loc="upper right", markerscale=2)
    axes.set(title="Grains on the first two principal axes")
    axes.set_box_aspect(1)


def _correlations(axes: Axes, kind: str, cloud: Cloud | None, columns: list[str]) -> None:
    if cloud is None:
        axes.text(0.5, 0.5, "This model holds no real grains:\nname some with --real", ha="center")
        axes.set_axis_off()
        return
    axes.imshow(cloud.correlations, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto")
    for (row, column), r in np.ndenumerate(cloud.correlations):
        text, colour = f"{r:.2f}" if np.isfinite(r) else "–", "white" if abs(r) > 0.6 else "black"
        axes.text(column, row, text, color=colour, ha="center", va="center")
    labels = [name.replace("_", " ").replace("diameter", "log diameter") for name in columns]
    axes.set_xticks(range(len(labels)), labels)
    axes.set_yticks(range(len(labels)), labels)
    axes.set_title(f"Correlations among {len(cloud.taxa):,} {kind} grains")

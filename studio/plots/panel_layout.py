"""Laying out grains at true relative size, with captions and scale bars, as a figure or a GIF."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from palynology.core.picture import resized
from palynology.core.progress import OnProgress, no_progress, track
from palynology.core.scale import Scale
from palynology.io.files import AnyPath, replacing
from palynology.io.own_figures import FIGURE
from studio.grains.results import Panel

_DPI, _GIF_DPI = 200, 130
_MARGIN, _FOOT, _LINE = 0.35, 0.25, 0.14  # In inches.


@dataclass(frozen=True)
class Layout:
    """Panels that share one scale for each unit. `caption` is as in `Panel.labelled`."""

    panels: Sequence[Panel]
    caption: str | None = None

    def figure(
        self, places: Sequence[tuple[float, float]], inches: float = 1.8
    ) -> tuple[Figure, list[Axes]]:
        """Draw the first panels at these (column, row) places, counted from the top left."""
        lines = max(len(panel.labelled(self.caption)) for panel in self.panels)
        pitch, (columns, rows) = (
            inches + _LINE * lines + 0.06 * bool(lines),
            np.max(places, axis=0) + 1,
        )
        width, height = 2 * _MARGIN + columns * inches, _MARGIN + rows * pitch + _FOOT
        figure, axes, side = Figure((width, height), dpi=_DPI), [], 0.98 * inches
        for panel, (column, row) in zip(self.panels, places, strict=False):
            x, y = _MARGIN + column * inches, height - _MARGIN - side - row * pitch
            axes.append(figure.add_axes((x / width, y / height, side / width, side / height)))
            self._draw(axes[-1], panel, side * _DPI)
        size = 5.5 if columns < 3 else 9
        figure.text(
            0.5, 0.08 / height, provenance(self.panels), ha="center", fontsize=size, color="0.35"
        )
        return figure, axes

    def animate(self, path: AnyPath, report: OnProgress = no_progress) -> None:
        """Write a GIF that plays the panels forwards and back."""
        figure, (axes,) = self.figure([(0, 0)], inches=2.6)
        figure.set_dpi(_GIF_DPI)
        canvas, frames = FigureCanvasAgg(figure), []
        for panel in track(self.panels, "Drawing frames", report):
            for artist in (*axes.images, *axes.lines, *axes.texts):
                artist.remove()
            self._draw(axes, panel, 2.6 * _GIF_DPI)
            figure.texts[0].set_text(provenance([panel]))
            canvas.draw()
            frames.append(
                Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB").quantize()
            )
        with replacing(path) as draft:
            first, rest = frames[0], frames[1:] + frames[-2:0:-1]
            comment = f"{FIGURE}: {provenance(self.panels)}"
            first.save(
                draft, save_all=True, append_images=rest, duration=150, loop=0, comment=comment
            )

    def _draw(self, axes: Axes, panel: Panel, dots: float) -> None:
        unit, background = panel.picture.scale.unit, panel.picture.background
        widest = max(one.span for one in self.panels if one.picture.scale.unit == unit) or 1
        half, pixels = (panel.span / widest or 1) / 2, panel.picture.pixels
        pixels = resized(pixels, min(1, 3 * half * dots / len(pixels)))
        axes.set(
            xlim=(-0.5, 0.5), ylim=(-0.5, 0.5), xticks=[], yticks=[], facecolor=background / 255
        )
        # Fade the picture's edge into the panel's background.
        edge = np.minimum(np.arange(len(pixels)), np.arange(len(pixels))[::-1]).clip(max=3) * 85
        rgba = np.dstack([pixels, np.minimum.outer(edge, edge).astype(np.uint8)])
        axes.imshow(rgba, extent=(-half, half, -half, half), interpolation="catrom")
        axes.set_xlabel(
            "\n".join(panel.labelled(self.caption)), fontsize=6.5, parse_math=False, labelpad=2
        )
        axes.spines[:].set_visible(False)
        if panel.traits and unit == "um":
            length, ink = (
                Scale.bar_length(widest / 3),
                "black" if background.mean() > 110 else "white",
            )
            axes.plot(
                [-0.46, -0.46 + length / widest], [-0.46] * 2, color=ink, solid_capstyle="butt"
            )
            axes.text(-0.46, -0.44, f"{length:g} µm", color=ink, fontsize=6)


def in_rows(count: int, columns: int) -> list[tuple[float, float]]:
    """Return the places of panels that fill rows from the top left."""
    return [(index % columns, index // columns) for index in range(count)]


def provenance(panels: Sequence[Panel]) -> str:
    made = [panel.picture for panel in panels if panel.picture.kind != "real"]
    kinds, carried = (
        ", ".join(sorted({one.kind for one in made})),
        any(one.photograph for one in made),
    )
    return (
        f"Generated ({kinds}) by model {made[-1].model_id}"
        + ", with a photograph's detail" * carried
    )


def save_figure(figure: Figure, path: AnyPath, title: str) -> None:
    with replacing(path) as draft:
        metadata = {"Software": FIGURE} if draft.suffix.lower() == ".png" else {}
        figure.savefig(draft, metadata=metadata | {"Title": title})


def is_gif(path: AnyPath) -> bool:
    return Path(path).suffix.lower() == ".gif"

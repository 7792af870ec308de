"""A grain's contour signal as a figure."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from palynology.core.picture import Picture
from palynology.io.own_figures import FIGURE
from palynology.morphometry.contour_descriptors import HARMONICS, spectrum
from palynology.morphometry.contour_signal import clean_signal, radial_signal
from palynology.morphometry.outline import Outline


def save_signal(picture: Picture, outline: Outline, path: Path) -> None:
    figure = Figure((12, 3.4), dpi=110, layout="constrained")
    grain, profile, harmonics = figure.subplots(1, 3, width_ratios=(1, 1.8, 1.5))
    (x, y), reach, signal = outline.centre, 1.2 * outline.reach, clean_signal(outline)
    grain.imshow(picture.pixels, extent=(0, picture.pixels.shape[1], len(picture.pixels), 0))
    grain.fill(*outline.points.T, fill=False, color="C2")
    grain.plot(*outline.points[0], "o", color="C2")
    grain.set(xlim=(x - reach, x + reach), ylim=(y + reach, y - reach))
    grain.set_title(picture.kind.capitalize())
    grain.set_axis_off()
    percent = np.linspace(0, 100, len(signal), endpoint=False)
    profile.plot(percent, radial_signal(outline), color="0.75", linewidth=3, label="as outlined")
    profile.plot(percent, signal, color="C2", label="filtered and corrected")
    profile.set_xlabel("Along the outline from the dot, %")
    profile.set_ylabel("Distance from the centre, in radii")
    profile.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    harmonics.bar(range(1, HARMONICS + 1), spectrum(signal)[:HARMONICS], color="C2")
    harmonics.set(xlabel="Waves around the outline", ylabel="Amplitude, in radii", title="Spectrum")
    figure.savefig(path, metadata={"Software": FIGURE})

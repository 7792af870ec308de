"""The survey: a table of generated samples and their measurements, for learning directions."""

from collections.abc import Sequence

import numpy as np
import torch

from palynology.core.parallel import in_parallel
from palynology.core.picture import Floats, Picture, Pixels
from palynology.core.progress import OnProgress, no_progress, track
from palynology.core.scale import Scale
from palynology.morphometry import ruler
from training.networks.generator import Generator
from training.networks.inference import draw

Table = dict[str, Floats]  # A column for each name.
COLOURS = tuple(f"{part}_{colour}" for part in ("ground", "grain") for colour in "rgb")
SIZES = ("area", "diameter", "length", "width")
_BATCH = 16


@torch.no_grad()
def sample_w(generator: Generator, seeds: Sequence[int] | Floats) -> Floats:
    """Return N × w_dim latents. A seed's class is the seed modulo the number of classes."""
    whole = [int(seed) for seed in seeds]
    z = generator.z_from_seeds(whole)
    labels = torch.tensor(whole, device=z.device) % max(1, generator.shape.classes)
    return generator.mapping(z, labels).cpu().numpy()


def survey(
    generator: Generator, scale: Scale, samples: int, report: OnProgress = no_progress
) -> Table:
    """Tabulate the seed, traits and colours of the first ``samples`` seeds that show a grain."""

    def measured(start: int) -> list[list[float]]:
        seeds, found = range(start, min(samples, start + _BATCH)), []
        ws = sample_w(generator, seeds)[:, None].repeat(generator.shape.num_ws, axis=1)
        for seed, pixels in zip(seeds, draw(generator, ws), strict=True):
            if traits := ruler.measure(Picture(pixels, scale)):
                numbers = [getattr(traits, name) for name in ruler.NUMERIC]
                found.append([seed, *numbers, *colours_of(pixels)])
        return found

    starts = track(range(0, samples, _BATCH), "Measuring samples", report)
    rows = [row for part in in_parallel(measured, starts) for row in part]
    names = ("seed", *ruler.NUMERIC, *COLOURS)
    return dict(zip(names, np.array(rows, np.float32).reshape(-1, len(names)).T, strict=True))


def readings(table: Table, names: Sequence[str]) -> Floats:
    """Return the named columns as rows × names. Sizes vary by factors, so they are logarithms."""
    columns = [np.log(table[name]) if name in SIZES else table[name] for name in names]
    return np.column_stack(columns)


def colours_of(pixels: Pixels) -> Floats:
    """Return the RGB (0…255) of the background and the frame's centre, in `COLOURS` order."""
    middle = slice(len(pixels) * 3 // 8, len(pixels) * 5 // 8)
    return np.r_[Picture(pixels).background, pixels[middle, middle].mean((0, 1))]

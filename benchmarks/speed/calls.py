"""Time the public calls that no command covers, in one process and after a warm-up call."""

import os
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import studio
from benchmarks.speed.commands import peak_gib
from benchmarks.speed.inputs import Inputs

Work = Callable[[], object]


@dataclass(frozen=True)
class Call:
    """A public call to time at each of its input sizes."""

    name: str  # Comma-separated if several calls are timed together.
    unit: str
    sizes: tuple[int, ...]
    work: Callable[[int], Work]  # Does the untimed set-up for a size; returns the work to time.


def calls(inputs: Inputs) -> list[Call]:
    lab, out = studio.Studio.load(), inputs.scratch
    sides, grains, one = (100, 300, 3000), (1, 20, 200), (1,)
    crops, steps, figure = (1, 200, 2000), (2, 20, 200), out / "a.png"

    def image(call: Callable[..., object]) -> Callable[[int], Work]:
        return lambda side: partial(call, inputs.grain(side))

    def batch(call: Callable[..., object], least: int = 1) -> Callable[[int], Work]:
        """Time ``call`` on fresh samples, since a latent caches its picture."""
        return lambda count: lambda: call(lab.samples(range(max(least, count))))

    def once(call: Work) -> Callable[[int], Work]:
        return lambda _: call

    def pictures(count: int) -> list[studio.Picture]:
        return list(map(studio.read_image, studio.list_images(inputs.crops(count))))

    def saved(count: int) -> Path:
        lab.samples(range(count)).save(out / f"{count}.npz")
        return out / f"{count}.npz"

    def table(count: int) -> Path:
        studio.save_table([{"file": saved(1), "value": 0}] * count, out / "a.csv")
        return out / "a.csv"

    def values(count: int) -> Path:
        for number, latent in enumerate(lab.samples(range(count))):
            latent.save(out / f"grain-{number}.npz")
        rows = [{"file": f"grain-{number}.npz", "value": number} for number in range(count)]
        studio.save_table(rows, out / "values.csv")
        return out / "values.csv"

    def new_path() -> str:
        return f"{tempfile.mkdtemp(dir=out)}/new"

    @cache
    def field() -> studio.Picture:
        return studio.read_image(inputs.fields(1) / "0.jpg")

    def save_fit(_: int) -> Work:
        (fit,) = filter(None, lab.fit(pictures(1)))
        return partial(studio.save_fit, lab, fit, figure)

    morph = partial(lab.interpolate, "seed:1", "seed:2")
    scores = lab.model.folder / "scores.json"
    grid = partial(studio.grid, lab, "seed:1", "size", "spike")
    return [
        Call("load", "", one, once(studio.Studio.load)),
        Call("read_image", "px wide", sides, image(studio.read_image)),
        Call("measure", "px wide", sides, image(lab.measure)),
        Call("identify, classifier", "px wide", sides, image(lab.identify)),
        Call("describe", "px wide", sides, image(lab.describe)),
        Call("nearest", "px wide", sides, image(lab.nearest)),
        Call("preview", "px wide", sides, image(lab.preview)),
        Call("project, grain", "px wide", sides, image(lab.project)),
        Call("pick", "", one, once(lambda: studio.pick(field(), (1500, 1100)))),
        Call("fit", "crops", (1, 2, 20), lambda count: partial(lab.fit, pictures(count))),
        Call("sample, render", "", one, once(lambda: lab.render(lab.sample(1)))),
        Call("samples", "grains", grains, batch(lambda some: some.pictures)),
        Call("describe_all", "grains", grains, batch(lab.describe_all)),
        Call(
            "arithmetic, vector",
            "grains",
            grains,
            batch(lambda some: (2 * some + lab.vector("size")).mean()),
        ),
        Call("saving latents", "grains", grains, batch(lambda some: some.save(out / "a.npz"))),
        Call("batch, read_latents", "grains", grains, lambda n: partial(lab.batch, saved(n))),
        Call("edit, try_edit", "", one, once(lambda: lab.edit("seed:1", size="+25%"))),
        Call("nudge, edges", "", one, once(lambda: lab.edges(lab.nudge("seed:1", spike=0.5)))),
        Call("real_ranges", "", one, once(lambda: lab.real_ranges("zea_mays"))),
        Call("interpolate", "steps", steps, lambda n: partial(morph, steps=n)),
        Call("grid", "", one, once(grid)),
        Call("vector_of", "", one, once(lambda: lab.vector_of("elongation"))),
        Call(
            "vector_from",
            "grains",
            (4, 20, 200),
            batch(lambda some: lab.vector_from(some, range(len(some)))),
        ),
        Call(
            "vector_between", "grains", grains, batch(lambda some: lab.vector_between(some, some))
        ),
        Call(
            "vector_from_table",
            "grains",
            (4, 20, 200),
            lambda n: partial(studio.vector_from_table, lab, values(n)),
        ),
        Call(
            "save_vector",
            "",
            one,
            once(lambda: studio.Studio.load().save_vector("v", lab.sample(1), new_path())),
        ),
        Call("morphospace", "", one, once(lab.morphospace)),
        Call(
            "save_morphospace",
            "grains",
            grains,
            batch(lambda some: studio.save_morphospace(lab.morphospace(), figure, some)),
        ),
        Call(
            "save_strip",
            "grains",
            (1, 9, 90),
            batch(lambda some: studio.save_strip(lab, some, figure)),
        ),
        Call(
            "save_cells",
            "",
            one,
            batch(lambda some: studio.save_cells(lab, some, figure, "x", "y"), 25),
        ),
        Call("save_fit", "", one, save_fit),
        Call(
            "read_table, save_table",
            "rows",
            (1, 2000, 20_000),
            lambda n: partial(_copy_table, table(n)),
        ),
        Call("list_images", "crops", crops, lambda n: partial(studio.list_images, inputs.crops(n))),
        Call(
            "list_collection, taxon_folders",
            "crops",
            crops,
            lambda n: partial(studio.list_collection, studio.taxon_folders(inputs.crops(n))),
        ),
        Call(
            "unpack",
            "crops",
            crops,
            lambda n: partial(lambda path: studio.unpack(path, new_path()), inputs.archive(n)),
        ),
        Call("Scores.read", "", one, once(lambda: studio.Scores.read(scores))),
    ]


def _copy_table(path: Path) -> None:
    studio.save_table(studio.read_table(path), path)


def run(call: Call, size: int) -> tuple[float, float]:
    """Return the median seconds of up to nine runs, and the process's peak GiB during them."""
    work, times = call.work(size), list[float]()
    with warnings.catch_warnings(action="ignore"):
        if size == call.sizes[0]:
            work()
        Path("/proc/self/clear_refs").write_text("5")  # Reset the peak memory counter.
        while len(times) < 9 and sum(times) < 1.5:
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
    return statistics.median(times), peak_gib(os.getpid())

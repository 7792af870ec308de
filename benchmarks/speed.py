"""Wall time of the main calls in Python, and of commands with their start-up.

python -m benchmarks.speed POLLEN73S/test
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from studio import Studio


def clock(name: str, work: Callable[[], object], repeats: int = 1) -> None:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    print(f"{statistics.median(times):8.3f} s  {name}", flush=True)


def main(test: Path) -> None:
    lab, image = Studio.load(), min(test.glob("*/*"))
    grain = lab.project(image)
    clock("render a sample", lambda: lab.render("seed:1"), 9)
    clock("measure an image", lambda: lab.measure(image), 9)
    clock("identify an image", lambda: lab.identify(image), 9)
    clock("nudge and describe", lambda: lab.describe(lab.nudge(grain, spike=0.5)), 9)
    clock("preview an image", lambda: lab.preview(image).picture, 9)
    clock("project an image", lambda: lab.project(image), 5)
    clock("edit size", lambda: lab.edit(grain, size="+25%"), 3)
    clock("edit spike", lambda: lab.edit(grain, spike="+2sd"), 3)
    clock("interpolate", lambda: lab.interpolate(grain, "seed:1"), 3)
    clock("learn a column's vector", lambda: lab.vector_of("elongation"), 3)
    commands = [
        ["--help"],
        ["measure", str(image)],
        ["measure", str(test)],
        ["project", str(image), "-o", "fit"],
        ["generate", "--seeds", "0-199", "-o", "samples"],
        ["edit", "seed:1", "--spike", "+2sd", "-o", "edit.png"],
        ["morphospace", "-o", "space.png"],
        ["grid", "seed:1", "-o", "grid.png"],
        ["export", "--count", "10", "-o", "slides"],
    ]
    with tempfile.TemporaryDirectory() as folder:
        for words in commands:
            command = [sys.executable, "-m", "studio", *words]
            run = partial(subprocess.run, command, cwd=folder, check=True, capture_output=True)
            clock(" ".join(Path(word).name for word in words), run)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())

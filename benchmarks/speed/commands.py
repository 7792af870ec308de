"""Time each command, including its start-up, in its own pseudo-terminal."""

import os
import pty
import re
import select
import signal
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import matplotlib
from huggingface_hub.constants import HF_HUB_CACHE

from benchmarks.speed.inputs import Inputs


@dataclass(frozen=True)
class Command:
    """A command to time. ``words`` gives its arguments for a size; OUT stands for its output."""

    name: str
    unit: str
    sizes: tuple[int, ...]  # Small, usual, and ten times that.
    words: Callable[[int], str]
    call: str = ""  # The public function that does its work.


def commands(inputs: Inputs) -> list[Command]:
    """List the commands in order. Later ones may read earlier outputs, at ``out/NAME-SIZE``."""
    crops, fields, grain, data = inputs.crops, inputs.fields, inputs.grain, inputs.data
    test, snapshot = data / "cretan-fields/val", data / "nvidia-format/grey-conditional-64.pkl"
    few, many, sides = (1, 200, 2000), (16, 200, 2000), (100, 300, 3000)
    tens = (1, 10, 100)
    proof = "--minutes 0.1 --slides 2 --steps 2 --seeds 2 --detector bundled"
    return [
        Command("--help", "", (1,), lambda _: "--help"),
        Command("info", "", (1,), lambda _: "info"),
        Command(
            "measure", "crops", few, lambda n: f"measure {crops(n)} -o OUT.csv", "measure_files"
        ),
        Command("prepare", "crops", few, lambda n: f"prepare {crops(n)} -o OUT", "prepare"),
        Command(
            "identify", "crops", few, lambda n: f"identify {crops(n)} -o OUT.csv", "identify_files"
        ),
        Command("generate", "seeds", few, lambda n: f"generate --seeds 1-{n} -o OUT", "generate"),
        Command("project", "crops", tens, lambda n: f"project {crops(n)} -o OUT", "project_files"),
        Command("edit", "px wide", sides, lambda n: f"edit {grain(n)} --spike +2sd -o OUT.png"),
        Command("grid", "px wide", sides, lambda n: f"grid {grain(n)} -o OUT.png", "save_grid"),
        Command(
            "interpolate",
            "GIF steps",
            (2, 20, 200),
            lambda n: f"interpolate seed:1 seed:2 --steps {n} -o OUT.gif",
        ),
        Command(
            "vector",
            "latents",
            tens,
            lambda n: f"vector v --from out/project-{n} --to seed:1 -o OUT",
        ),
        Command(
            "morphospace", "crops", many, lambda n: f"morphospace --real {crops(n)} -o OUT.png"
        ),
        Command(
            "train",
            "crops, 0.2 kimg",
            many,
            lambda n: f"train {crops(n)} --from bundled --kimg 0.2 -o OUT",
            "train",
        ),
        Command(
            "import",
            "samples",
            (8, 500, 5000),
            lambda n: f"import {snapshot} --samples {n} -o OUT",
            "import_snapshot",
        ),
        Command(
            "teach", "crops, 6 s", many, lambda n: f"teach {crops(n)} --minutes 0.1 -o OUT", "teach"
        ),
        Command(
            "score",
            "crops and samples",
            (16, 100, 1000),
            lambda n: f"score --real {crops(n)} --samples {n} -o OUT",
            "score",
        ),
        Command(
            "export crops",
            "crops",
            (1, 500, 5000),
            lambda n: f"export --format crops --count {n} -o OUT",
            "export",
        ),
        Command("export slides", "slides", (1, 20, 200), lambda n: f"export --count {n} -o OUT"),
        Command(
            "retrain",
            "fields, 10 steps",
            (2, 10, 100),
            lambda n: f"retrain {fields(n)} --val {test} --steps 10 -o OUT",
            "retrain",
        ),
        Command(
            "prove",
            "fields, 2 steps",
            (2, 5, 50),
            lambda n: f"prove {fields(n)} --test {test} {proof} -o OUT",
            "prove",
        ),
        Command("detect", "fields", (1, 5, 50), lambda n: f"detect {fields(n)} -o OUT", "detect"),
        Command(
            "detect --pipeline",
            "fields",
            (1, 5, 50),
            lambda n: f"detect {fields(n)} --pipeline out/retrain-10 -o OUT",
        ),
        Command(
            "pellets train",
            "photographs",
            (4, 10, 100),
            lambda n: f"pellets train {inputs.lots(n)} -o OUT",
            "train_pellets",
        ),
        Command(
            "pellets predict",
            "photographs",
            tens,
            lambda n: f"pellets predict {inputs.lots(n)} --model out/pellets_train-4 -o OUT",
            "predict_pellets",
        ),
        Command("ui", "", (1,), lambda _: "ui --no-browser --workspace OUT"),
    ]


def _no_cached_features(folder: Path) -> dict[str, str]:
    """Return environment variables for an empty feature cache, keeping the other caches."""
    kept = {"HF_HUB_CACHE": HF_HUB_CACHE, "MPLCONFIGDIR": matplotlib.get_cachedir()}
    return kept | {"XDG_CACHE_HOME": tempfile.mkdtemp(dir=folder)}


def peak_gib(process: int) -> float:
    """Return a process's peak memory. `ru_maxrss` will not do: it starts at the parent's peak."""
    peaks = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return max(map(int, peaks), default=0) / 2**20


def run(command: Command, size: int, folder: Path) -> tuple[float, float, float]:
    """Run a command, and return its seconds, peak GiB and longest gap in terminal output."""
    line = command.words(size).replace("OUT", f"out/{command.name.replace(' ', '_')}-{size}")
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    times, output, peak = [time.perf_counter()], b"", 0.0
    process = subprocess.Popen(
        [sys.executable, "-m", "studio", *line.split()],
        cwd=folder,
        stdout=terminal,
        stderr=terminal,
        env=os.environ | _no_cached_features(folder),
    )
    while not (ended := os.waitpid(process.pid, os.WNOHANG))[0]:
        peak = max(peak, peak_gib(process.pid))
        if select.select([screen], [], [], 0.02)[0]:
            output = output[-2000:] + os.read(screen, 2**16)
            times.append(time.perf_counter())
            if b"Ctrl-C stops it" in output:  # The browser studio is up.
                os.kill(process.pid, signal.SIGKILL)
    times.append(time.perf_counter())
    for end in (screen, terminal):
        os.close(end)
    if ended[1] and command.name != "ui":
        sys.exit(f"{line} failed: {output.decode(errors='replace')}")
    longest_gap = max(later - earlier for earlier, later in pairwise(times))
    return times[-1] - times[0], peak, longest_gap

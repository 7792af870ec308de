"""Print the tables of speed and memory, in Markdown. Linux only; it takes half an hour.

python -m benchmarks.speed DATA [--only NAME …] [--sizes 2]

DATA holds pollen73s, cretan-fields, pellets and nvidia-format.
"""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.speed import calls, commands
from benchmarks.speed.inputs import Inputs

_TABLE_HEADER = "| {} | Sizes | Small | Usual | Ten times | Peak GiB |\n|---|---|---|---|---|---|"


def show(case: calls.Call | commands.Command, runs: Sequence[Sequence[float]]) -> None:
    """Print one table row: the time at each size, and the peak memory of the last two."""
    times = [
        f"{one[0]:.1f} s" if one[0] >= 1 else f"{1000 * one[0]:.{int(one[0] < 0.01)}f} ms"
        for one in runs
    ]
    sizes = f"{', '.join(map(str, case.sizes))} {case.unit}" * bool(case.unit)
    peaks = "; ".join(f"{one[1]:.2f}" for one in runs[-2:])
    print(f"| `{case.name}`", sizes, *[*times, "", ""][:3], f"{peaks} |", sep=" | ", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", help="Names from the first column.")
    parser.add_argument("--sizes", type=int, default=3, help="How many of the three to run.")
    options, longest_gap = parser.parse_args(), (0.0, "")
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Inputs(options.data.resolve(), Path(scratch))
        print(_TABLE_HEADER.format("Command"))
        for command in commands.commands(inputs):
            if command.name in (options.only or [command.name]):
                sizes = command.sizes[: options.sizes]
                show(command, runs := [commands.run(command, n, Path(scratch)) for n in sizes])
                longest_gap = max(longest_gap, *((one[2], command.name) for one in runs))
        print("\nThe terminal stood still for {:.1f} s at most, in `{}`.\n".format(*longest_gap))
        print(_TABLE_HEADER.format("Call"))
        for call in calls.calls(inputs):
            if call.name in (options.only or [call.name]):
                show(call, [calls.run(call, size) for size in call.sizes[: options.sizes]])


main()

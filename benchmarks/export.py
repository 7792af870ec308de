"""Measure the speed and peak memory of the `export` command. Linux only.

python -m benchmarks.export [CROPS SLIDES] [more options for export]

Rates exclude start-up, which is measured by exporting one image.
"""

import os
import subprocess
import sys
import tempfile
import time


def timed(format: str, count: int, options: list[str]) -> tuple[float, float]:
    """Run one export, and return its seconds and peak GiB."""
    with tempfile.TemporaryDirectory() as folder:
        words = ["export", "--format", format, "--count", str(count), "-o", folder, *options]
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, "-m", "studio", *words])
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        return time.perf_counter() - start, usage.ru_maxrss / 2**20


def main(crops: int, slides: int, options: list[str]) -> None:
    for format, count in (("crops", crops), ("yolo", slides)):
        (first, least), (seconds, peak) = (timed(format, n, options) for n in (1, count))
        print(
            f"{format}: one in {first:.1f} s and {least:.2f} GiB; "
            f"{count} in {seconds:.1f} s and {peak:.2f} GiB; "
            f"{count / (seconds - first):.1f} a second"
        )


if __name__ == "__main__":
    crop_count, slide_count = map(int, sys.argv[1:3] or (5000, 150))
    main(crop_count, slide_count, sys.argv[3:])

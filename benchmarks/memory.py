"""Peak memory of `train` at its defaults, on a collection and on ten copies of it. Linux only.

python -m benchmarks.memory SOURCE [more options for train]

SOURCE is folders of taxa, or a prepared dataset.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from palynology.files import find_images
from palynology.tables import read_table, write_table
from training.dataset import is_prepared


def multiply(source: Path, target: Path, copies: int) -> int:
    def link(file: Path, copy: int) -> str:
        path = target / file.with_name(f"{copy}-{file.name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(source / file)
        return str(path.relative_to(target))

    if not is_prepared(source):
        files = [path.relative_to(source) for path in find_images(source)]
        return len([link(file, copy) for file in files for copy in range(copies)])
    rows = [
        {**row, "file": link(Path(row["file"]), copy)}
        for row in read_table(source / "grains.csv")
        for copy in range(copies)
        if row["file"]
    ]
    write_table(target / "grains.csv", list(rows[0]), rows)
    shutil.copy(source / "framing.json", target)
    return len(rows)


def main(source: Path, options: list[str]) -> None:
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            count = multiply(source, Path(folder, "source"), copies)
            words = ["train", f"{folder}/source", "-o", f"{folder}/model", "--kimg", "0.2"]
            process = subprocess.Popen([sys.executable, "-m", "studio", *words, *options])
            _, status, usage = os.wait4(process.pid, 0)
            print(f"{count} grains: {usage.ru_maxrss / 2**20:.2f} GiB, exit status {status}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2:])

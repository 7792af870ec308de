"""A script's own files do not break the package."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[1]
SCRIPT = """
import training, studio, vectors
print(training.WHOSE, vectors.WHOSE, studio.Studio.load().sample(1).traits.unit)
"""


@pytest.fixture
def run_beside_namesakes(tmp_path):
    (tmp_path / "work/training").mkdir(parents=True)
    for name in ("training/__init__.py", "vectors.py", "projector.py"):
        (tmp_path / "work" / name).write_text("WHOSE = 'mine'")
    (script := tmp_path / "work/script.py").write_text(SCRIPT)

    def run(site):
        environment = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.run(
            [sys.executable, script], env=environment, capture_output=True, text=True, check=False
        )

    return run


def test_the_wheel_works_beside_files_named_like_our_packages(run_beside_namesakes, tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site := tmp_path / "site")
    assert [path.name for path in site.iterdir() if path.suffix != ".dist-info"] == ["studio"]
    done = run_beside_namesakes(site)
    assert done.stdout == "mine mine px\n", done.stderr


def test_a_checkout_names_the_file_that_hides_a_package(run_beside_namesakes):
    assert "__init__.py hides Pollen Studio" in run_beside_namesakes(ROOT).stderr.splitlines()[-1]

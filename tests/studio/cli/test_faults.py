"""Kills, full disks, no network and input past the limits."""

import json
import shutil
import socket
import subprocess
import sys
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from PIL import Image

from palynology.core import limits
from palynology.io.outputs import new_folder
from studio import PollenError
from studio.cli.console import CommandProgress
from tests.snapshots import write_snapshot
from tests.studio.workflows.test_pellets import MIXES, photograph
from tests.training.toy import tiny

resource = pytest.importorskip("resource")

LONG = {
    "prepare": "prepare grains --resolution 64 -o out",
    "generate": "generate --seeds 0-2 -o out",
    "project": "project grains/smooth/0.png -o out",
    "measure": "measure grains -o out/a.csv",
    "identify": "identify grains -o out/a.csv",
    "morphospace": "morphospace seed:1 -o out/a.png",
    "teach": "teach grains --method dino --dino eyes/dino -o out",
    "train": "train grains --kimg 0.004 --resolution 64 --width 8 --batch 4 -o out",
    "import": "import a.pkl --samples 8 -o out",
    "score": "score --real grains --samples 4 --network local-dir:eyes/net --dino eyes/dino -o out",
    "export": "export --format crops --count 17 -o out",
    "retrain": "retrain fields/test --steps 1 --threshold 0.5 --dino eyes/dino -o out",
    "detect": "detect fields/test/12.png -o out",
    "pellets": "pellets train lots --colours 4 -o out",
}


@pytest.fixture
def inputs(run, collection, fields, tiny_networks):
    for name, folder in {
        "grains": collection,
        "fields": fields,
        "eyes": tiny_networks[3].parent,
    }.items():
        Path(name).symlink_to(folder)
    write_snapshot(tiny().generator, Path("a.pkl"))
    for number, name in enumerate(["Bea", "Cruz"] * 2):
        Path("lots", name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(photograph(MIXES[name], number)[0]).save(f"lots/{name}/{number}.png")


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


@contextmanager
def full_disk():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("name", LONG)
def test_a_command_survives_a_kill_and_a_full_disk(run, inputs, monkeypatch, name):
    """What lies on the disk at the last report of progress is what a kill would leave."""

    def report(self, stage, done):
        if done < 1 and Path("out").exists():
            shutil.rmtree("killed", ignore_errors=True)
            with suppress(shutil.Error):  # A draft can vanish meanwhile.
                shutil.copytree("out", "killed")

    with monkeypatch.context() as patch:
        patch.setattr(CommandProgress, "report", report)
        run(*(words := LONG[name].split()))
    earlier = contents("out")
    with full_disk():
        error = run(*words, "--overwrite", status=1)
    assert "make room" in error and contents("out") == earlier

    shutil.rmtree("out")
    assert set(contents(Path("killed").rename("out"))).isdisjoint(earlier)
    run(*words)
    assert {name for name in contents("out") if "logs" not in name} >= {
        name for name in earlier if "logs" not in name
    }
    assert not [*Path("out").glob(".*"), *Path("out").glob("in-progress")]


@pytest.mark.parametrize("renames", range(7))
def test_results_that_were_half_moved_are_put_back(tmp_path, monkeypatch, renames):
    def write(folder, text):
        (folder / "part").mkdir(parents=True)
        for name in ("a.txt", "part/b.txt"):
            (folder / name).write_text(text)

    def rename(path, to, real=Path.rename):
        moved.append(path)
        if len(moved) == renames + 1:
            shutil.copytree(tmp_path / "out", tmp_path / "killed")
            raise KeyboardInterrupt
        return real(path, to)

    moved = []
    write(tmp_path / "out", "old")
    (tmp_path / "out/stale.txt").write_text("old")
    earlier = contents(tmp_path / "out")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", rename)
        with new_folder(tmp_path / "out", True, outdates=["stale.txt"]) as draft:
            write(draft, "new")
    assert contents(tmp_path / "out") == earlier
    with pytest.raises(PollenError, match="not empty"), new_folder(tmp_path / "killed", False):
        pass
    assert contents(tmp_path / "killed").items() >= earlier.items()
    with new_folder(tmp_path / "killed", True, outdates=["stale.txt"]) as draft:
        write(draft, "new")
    assert contents(tmp_path / "killed") == {"a.txt": b"new", "part/b.txt": b"new"}


def test_saving_on_a_full_disk_keeps_the_earlier_file(lab, tmp_path):
    for name, thing in (("a.npz", lab.sample(1)), ("a.png", lab.render("seed:1"))):
        (tmp_path / name).write_text("earlier")
        with full_disk(), pytest.raises(OSError, match=name):
            thing.save(tmp_path / name)
    assert contents(tmp_path) == {"a.npz": b"earlier", "a.png": b"earlier"}


@pytest.mark.parametrize(
    "line",
    [
        "score --real grains",
        "teach grains --method dino -o out",
        "identify grains --method dino",
        "retrain fields -o out",
        "prove fields -o out",
    ],
)
def test_offline_the_download_is_named_before_any_work(run, inputs, monkeypatch, tmp_path, line):
    def offline(*_, **__):
        tries.append(1)
        raise OSError("Network is unreachable")

    tries = []
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr(socket, "getaddrinfo", offline)
    monkeypatch.setattr(CommandProgress, "report", lambda *_: pytest.fail("work began"))
    error = run(*line.split(), status=1)
    assert "cannot download" in error and "facebook/dinov2-small" in error and len(tries) <= 2
    assert ("inception_v3" in error) == line.startswith("score") and not Path("out").exists()


REFUSING = """
import json, sys
from studio.cli import main
for line in json.loads(sys.argv[1]):
    try:
        main(line.split())
    except SystemExit:
        print("torch" in sys.modules)
"""


def test_limits_are_refused_and_info_is_given_without_loading_pytorch(tmp_path):
    Image.new("1", (13_000, 13_000)).save(tmp_path / "huge.png")
    for name, size in (("huge.zip", 101 * 10**9), ("bomb.zip", 2 * 10**9), ("huge.npz", 10**10)):
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr("a.png", "")
            archive.infolist()[0].file_size = size
    lines = {
        "measure huge.png": "150 megapixels",
        "edit huge.png -o a.png": "150 megapixels",
        "prepare . -o ../out": "150 megapixels",
        "train huge.zip -o out": "100 GB",
        "detect bomb.zip -o out": "200 times its size",
        "generate --latents huge.npz -o out": "8 GB",
        "generate --seeds 0-9999999999 -o out": "1,000,000 seeds",
        "export --count 99999999999 -o out": "10,000,000 grains",
        "score --samples 99999999 --real .": "50,000 samples",
    }
    command = [sys.executable, "-c", REFUSING, json.dumps([*lines, "info"])]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    for line, limit in zip(ended.stderr.splitlines(), lines.values(), strict=True):
        assert f"over the limit of {limit}" in line
    assert "zea_mays" in ended.stdout and ended.stdout.endswith("False\n")


def test_too_many_files_are_refused(run, collection, monkeypatch):
    monkeypatch.setattr(limits, "FILES", limits.Limit(5, "files"))
    for source in (collection, shutil.make_archive("many", "zip", collection)):
        assert "over the limit of 5 files" in run("measure", source, status=1)

"""The process of one job. It works in the job's folder, so its files name no path of the server."""

import json
import os
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import studio
from studio.app.workspace import source_in

_SHEET_EVERY_S = 30


def export(model: str, report: Any, **settings: Any) -> object:
    done = studio.export(studio.Studio.load(model), "set", report=report, **settings)
    report("Packing", 0)
    shutil.make_archive("set", "zip", "set")
    shutil.rmtree("set")
    return done and asdict(done)


def count(model: str, pipeline: str | None, **watch: Any) -> object:
    os.chdir("photographs")
    dropped = list(Path().glob("[!.]*"))
    zips = [path for path in dropped if path.suffix.lower() == ".zip"]
    images = zips + [Path()] * (len(zips) < len(dropped))
    try:
        return studio.detect(images, pipeline or studio.Studio.load(model), "../counts", **watch)
    finally:
        os.chdir("..")
        shutil.rmtree("photographs", ignore_errors=True)


def train(minutes: float, um_per_px: float | None, **watch: Any) -> object:
    """The photographs are deleted once their grains are framed."""
    if not Path("frames/framing.json").exists():
        os.chdir("photographs")
        studio.prepare(source_in(Path()), "../frames", um_per_px=um_per_px, overwrite=True, **watch)
        os.chdir("..")
    shutil.rmtree("photographs", ignore_errors=True)
    card = studio.train(
        "frames", "model", start="bundled", minutes=minutes, checkpoint_s=_SHEET_EVERY_S, **watch
    )
    return card and card.id


def score(**watch: Any) -> object:
    return studio.score(studio.Studio.load("model"), "frames", "model", overwrite=True, **watch).fid


def main(task: Callable[..., object], folder: str, settings: dict[str, Any]) -> None:
    channel, last = os.dup(1), ["", 0]
    os.dup2(2, 1)  # So that no library's print can pass for news.

    def tell(kind: str, news: object) -> None:
        try:
            os.write(channel, f"{json.dumps([kind, news])}\n".encode())
        except OSError:  # Nobody listens any more.
            raise KeyboardInterrupt from None

    def report(stage: str, done: float) -> None:
        if last != (now := [stage, int(5 * time.monotonic())]):
            last[:] = now
            tell("progress", [stage, done])

    os.chdir(folder)
    try:
        tell("result", task(**settings, report=report, skip=lambda bad: tell("skipped", str(bad))))
    except studio.PollenError as error:
        tell("error", str(error))
    except OSError as error:
        tell("error", error.strerror)


if __name__ == "__main__":
    if hasattr(os, "nice"):
        os.nice(15)
    name, *order = json.loads(sys.argv[1])
    with suppress(KeyboardInterrupt):
        main({task.__name__: task for task in (export, count, train, score)}[name], *order)

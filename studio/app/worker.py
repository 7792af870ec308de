"""The process that runs one job. It works in the job's folder, so outputs name no server path."""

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
from studio.app.workspace import find_collection

_SHEET_EVERY_S = 30


def export(model: str, report: Any, **settings: Any) -> object:
    """Export a synthetic set as ``set.zip``."""
    done = studio.export(studio.Studio.load(model), "set", report=report, **settings)
    report("Packing", 0)
    shutil.make_archive("set", "zip", "set")
    shutil.rmtree("set")
    return done and asdict(done)


def count(model: str, pipeline: str | None, **watch: Any) -> object:
    """Count the grains in ``photographs`` into ``counts``, then delete the photographs."""
    os.chdir("photographs")
    uploaded = list(Path().glob("[!.]*"))
    zips = [path for path in uploaded if path.suffix.lower() == ".zip"]
    images = zips + [Path()] * (len(zips) < len(uploaded))
    try:
        return studio.detect(images, pipeline or studio.Studio.load(model), "../counts", **watch)
    finally:
        os.chdir("..")
        shutil.rmtree("photographs", ignore_errors=True)


def train(minutes: float, um_per_px: float | None, **watch: Any) -> object:
    """Frame the grains in ``photographs``, delete that folder, and train or resume ``model``."""
    if not Path("frames/framing.json").exists():
        os.chdir("photographs")
        collection = find_collection(Path())
        studio.prepare(collection, "../frames", um_per_px=um_per_px, overwrite=True, **watch)
        os.chdir("..")
    shutil.rmtree("photographs", ignore_errors=True)
    card = studio.train(
        "frames", "model", start="bundled", minutes=minutes, checkpoint_s=_SHEET_EVERY_S, **watch
    )
    return card and card.id


def score(**watch: Any) -> object:
    return studio.score(studio.Studio.load("model"), "frames", "model", overwrite=True, **watch).fid


def main(task: Callable[..., object], folder: str, settings: dict[str, Any]) -> None:
    """Run a task, and send its progress and its result or error to stdout as JSON lines."""
    channel, last_report = os.dup(1), ["", 0]
    os.dup2(2, 1)  # Send prints to stderr, so that they cannot be mistaken for messages.

    def send(kind: str, news: object) -> None:
        try:
            os.write(channel, f"{json.dumps([kind, news])}\n".encode())
        except OSError:  # The server stopped the job, or died.
            raise KeyboardInterrupt from None

    def report(stage: str, done: float) -> None:
        if last_report != (now := [stage, int(5 * time.monotonic())]):
            last_report[:] = now
            send("progress", [stage, done])

    os.chdir(folder)
    try:
        send("result", task(**settings, report=report, skip=lambda bad: send("skipped", str(bad))))
    except studio.PollenError as error:
        send("error", str(error))
    except OSError as error:
        send("error", error.strerror)


if __name__ == "__main__":
    if hasattr(os, "nice"):
        os.nice(15)
    name, *arguments = json.loads(sys.argv[1])
    with suppress(KeyboardInterrupt):
        main({task.__name__: task for task in (export, count, train, score)}[name], *arguments)

import inspect
from pathlib import Path

import studio
from benchmarks.speed.calls import calls
from benchmarks.speed.commands import commands
from benchmarks.speed.inputs import Inputs
from studio.cli import app


def test_the_speed_benchmark_leaves_out_no_command_or_call():
    inputs = Inputs(Path(), Path())
    timed = {name for call in calls(inputs) for name in call.name.split(", ")}
    timed |= {command.call for command in commands(inputs)}
    public = {name for name in studio.__all__ if inspect.isfunction(getattr(studio, name))}
    public |= {
        name for name, _ in inspect.getmembers(studio.Studio, inspect.isroutine) if name[0] != "_"
    }
    assert public - {"vectors"} <= timed
    named = {command.name.split()[0] for command in commands(inputs)}
    assert {command.name for command in app.registered_commands} <= named

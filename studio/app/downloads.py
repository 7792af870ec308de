"""What can be downloaded of a result. A file is made only when it is asked for."""

import shlex
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from studio import Studio
from studio.app.grains import Grain

Write = Callable[[Path], object]
Files = Mapping[str, Write | Path]  # By name: how to write each, or where it lies.
_OWN_MODEL = "my-model"


@dataclass(frozen=True)
class Command:
    """As its user would type it, in a folder that holds its inputs."""

    words: Sequence[str]
    inputs: Mapping[str, Write] = field(default_factory=dict)

    @classmethod
    def of(cls, lab: Studio, verb: str, grains: Sequence[Grain], *options: object) -> Command:
        files = [f"input{f'-{n}' * (len(grains) > 1)}.npz" for n in range(1, len(grains) + 1)]
        pairs = list(zip(grains, files, strict=True))
        words = [verb, *(grain.seed or file for grain, file in pairs), *map(str, options)]
        return cls(
            ["pollen-studio", *words, *["--model", _OWN_MODEL] * (not lab.model.is_bundled)],
            {file: grain.latent.save for grain, file in pairs if not grain.seed},
        )

    def __str__(self) -> str:
        return shlex.join(self.words)

    def save(self, path: Path) -> None:
        """A zip of the command and its inputs."""
        (folder := path.with_suffix("")).mkdir()
        (folder / "command.txt").write_text(f"{self}\n", "utf-8")
        for name, write in self.inputs.items():
            write(folder / name)
        zip_up(folder, path)


@dataclass(frozen=True)
class Download:
    files: Files
    command: Command | None = None

    def source(self, name: str) -> Write | Path | None:
        return self.command.save if self.command and name == "command.zip" else self.files.get(name)


def zip_up(folder: Path, path: Path) -> None:
    shutil.make_archive(str(path.with_suffix("")), "zip", folder)


def in_formats(stem: str, suffixes: str, write: Write) -> dict[str, Write]:
    return {f"{stem}.{suffix}": write for suffix in suffixes.split()}

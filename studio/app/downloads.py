"""Downloadable results. A file that is not yet on disk is written only when it is requested."""

import shlex
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from studio import Studio
from studio.app.grains import Grain

Write = Callable[[Path], object]
Files = Mapping[str, Write | Path]  # File name to a function that writes it, or to its path.
_OWN_MODEL = "my-model"


@dataclass(frozen=True)
class Command:
    """A command line that reproduces a result when run in a folder with its input files."""

    words: Sequence[str]
    inputs: Mapping[str, Write] = field(default_factory=dict)

    @classmethod
    def of(cls, lab: Studio, verb: str, grains: Sequence[Grain], *options: object) -> Command:
        """Build the subcommand ``verb``. Samples are passed by seed, other grains as files."""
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
        """Write a zip of ``command.txt`` and the input files."""
        (folder := path.with_suffix("")).mkdir()
        (folder / "command.txt").write_text(f"{self}\n", "utf-8")
        for name, write in self.inputs.items():
            write(folder / name)
        zip_folder(folder, path)


@dataclass(frozen=True)
class Download:
    """The files of one result, and the command that reproduces it."""

    files: Files
    command: Command | None = None

    def source(self, name: str) -> Write | Path | None:
        return self.command.save if self.command and name == "command.zip" else self.files.get(name)


def zip_folder(folder: Path, path: Path) -> None:
    shutil.make_archive(str(path.with_suffix("")), "zip", folder)


def in_formats(stem: str, write: Write, *more: str) -> dict[str, Write]:
    """Map ``stem.suffix`` to ``write`` for png, svg, pdf and any ``more`` suffixes."""
    return {f"{stem}.{suffix}": write for suffix in ("png", "svg", "pdf", *more)}

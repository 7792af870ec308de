"""Builds the wheel with the lower packages inside ``studio``, as ``studio._training`` and so on.

Scripts often lie beside a ``training/`` folder or a ``vectors.py``, which would hide top-level
packages of those names. So the wheel installs one top-level name, and its imports are rewritten.
"""

import re
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_LOWER = ("palynology", "training", "projector", "vectors")
_IMPORT = re.compile(
    rf"^( *(?:lazy )?from )(?=(?:{'|'.join(_LOWER)})\b[\w.]* import )", re.MULTILINE
)


def nested(source: str) -> str:
    return _IMPORT.sub(r"\1studio._", source)


class NestPackages(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            return
        self._scratch = tempfile.TemporaryDirectory()
        for package in ("studio", *_LOWER):
            for file in Path(self.root, package).rglob("*"):
                if file.is_file() and "__pycache__" not in file.parts:
                    name = file.relative_to(self.root).as_posix()
                    target = name if package == "studio" else f"studio/_{name}"
                    build_data["force_include"][str(self._converted(file, target))] = target

    def _converted(self, file: Path, target: str) -> Path:
        if file.suffix != ".py":
            return file
        (copy := Path(self._scratch.name, target)).parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(nested(file.read_text("utf-8")), "utf-8")
        return copy

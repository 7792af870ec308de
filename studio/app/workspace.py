"""A user's own models on disk: trained here (finished or not), or uploaded."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import studio
from studio.app.lru_store import new_key


@dataclass(frozen=True)
class Entry:
    """One model's folder: ``about.json`` and any of ``photographs``, ``frames`` and ``model``."""

    folder: Path
    name: str
    minutes: float = 0
    um_per_px: float | None = None

    @classmethod
    def new(
        cls, workspace: Path, name: str, minutes: float = 0, um_per_px: float | None = None
    ) -> Entry:
        (folder := workspace / new_key()).mkdir(parents=True)
        about = {"name": name, "minutes": minutes, "um_per_px": um_per_px}
        (folder / "about.draft").write_text(json.dumps(about), "utf-8")
        (folder / "about.draft").replace(folder / "about.json")
        return cls(folder, name, minutes, um_per_px)

    @property
    def key(self) -> str:
        return self.folder.name

    @property
    def model(self) -> Path:
        return self.folder / "model"

    @property
    def finished(self) -> bool:
        return (self.model / "model.json").exists()

    @property
    def has_frames(self) -> bool:
        return (self.folder / "frames" / "framing.json").exists()

    @property
    def sheets(self) -> list[Path]:
        """The sample sheets saved during training, earliest first."""
        return sorted(self.model.glob("**/samples/*-kimg.png"), key=lambda path: path.name)

    def delete(self) -> None:
        shutil.rmtree(self.folder)


def find_collection(upload: Path) -> Path:
    """Find the collection in an upload: a zip, or the folder that holds the taxon folders."""
    uploaded = list(upload.glob("[!.]*"))
    zips = [path for path in uploaded if path.suffix.lower() == ".zip"]
    if zips and len(uploaded) > 1:
        raise studio.PollenError("drop either one zip or folders, not both")
    return zips[0] if zips else studio.taxon_folders(upload)


def entries(workspace: Path) -> list[Entry]:
    """Return the workspace's models, newest first."""
    abouts = sorted(workspace.glob("*/about.json"), key=lambda path: -path.stat().st_mtime)
    return [Entry(path.parent, **json.loads(path.read_bytes())) for path in abouts]


def entry(workspace: Path, key: str) -> Entry:
    for one in entries(workspace):
        if one.key == key:
            return one
    raise studio.PollenError("that model is gone")

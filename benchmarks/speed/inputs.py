"""Inputs of any size, linked together from the real data."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from itertools import cycle, islice, zip_longest
from pathlib import Path

from PIL import Image

from palynology.detection.splits import fields_in
from palynology.detection.train_pipeline import taxa_of
from palynology.io.labels import coco


def _made_once(make: Callable[[Inputs, int, Path], object]) -> Callable[[Inputs, int], Path]:
    @wraps(make)
    def folder_of(inputs: Inputs, count: int) -> Path:
        if not (folder := inputs.scratch / f"{make.__name__}-{count}").exists():
            folder.mkdir()
            make(inputs, count, folder)
        return folder

    return folder_of


@dataclass(frozen=True)
class Inputs:
    data: Path
    scratch: Path

    @_made_once
    def crops(self, count: int, folder: Path) -> None:
        """Of up to as many taxa as leaves eight grains to each."""
        taxa = sorted((self.data / "pollen73s" / "train").iterdir())[: max(2, count // 8)]
        turns = zip_longest(*(sorted(taxon.iterdir()) for taxon in taxa))
        for number, path in enumerate(islice(cycle(filter(None, sum(turns, ()))), count)):
            (folder / path.parent.name).mkdir(exist_ok=True)
            (folder / path.parent.name / f"{number}.jpg").symlink_to(path)

    @_made_once
    def fields(self, count: int, folder: Path) -> None:
        own, linked = fields_in(self.data / "cretan-fields" / "train"), []
        for number in range(count):
            field = own[7 * number % len(own)]  # In strides, so that few are of several taxa.
            (folder / f"{number}.jpg").symlink_to(field.path)
            linked.append(replace(field, path=folder / f"{number}.jpg"))
        coco.write(folder, linked, taxa_of(linked))

    @_made_once
    def lots(self, count: int, folder: Path) -> None:
        photographs = sorted((self.data / "pellets").glob("*.jp*g"))
        for number in range(count):
            (folder / str(maker := number % 2)).mkdir(exist_ok=True)
            (folder / str(maker) / f"{number}.jpg").symlink_to(photographs[maker])

    @_made_once
    def _enlarged(self, side: int, folder: Path) -> None:
        with Image.open(min(self.crops(1).glob("*/*"))) as image:
            image.resize((side, side * image.height // image.width)).save(folder / "grain.jpg")

    def grain(self, side: int) -> Path:
        return self._enlarged(side) / "grain.jpg"

    def archive(self, count: int) -> Path:
        path = self.scratch / f"{count}.zip"
        return (
            path
            if path.exists()
            else Path(shutil.make_archive(str(path.with_suffix("")), "zip", self.crops(count)))
        )

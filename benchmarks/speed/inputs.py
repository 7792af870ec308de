"""Benchmark inputs of any size, made mostly of symbolic links to the real data."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from itertools import cycle, islice, zip_longest
from pathlib import Path

from PIL import Image

from palynology.detection.splits import fields_in
from palynology.io.labels import coco, taxa_of


def _made_once(make: Callable[[Inputs, int, Path], object]) -> Callable[[Inputs, int], Path]:
    """Turn a method that fills a folder into one that returns it, filled once for each count."""

    @wraps(make)
    def folder_of(inputs: Inputs, count: int) -> Path:
        if not (folder := inputs.scratch / f"{make.__name__}-{count}").exists():
            folder.mkdir()
            make(inputs, count, folder)
        return folder

    return folder_of


@dataclass(frozen=True)
class Inputs:
    """Builds inputs from ``data`` under ``scratch``, on first use."""

    data: Path
    scratch: Path

    @_made_once
    def crops(self, count: int, folder: Path) -> None:
        """Link single-grain images into taxon folders: two or more, with eight grains to each."""
        taxa = sorted((self.data / "pollen73s" / "train").iterdir())[: max(2, count // 8)]
        rounds = zip_longest(*(sorted(taxon.iterdir()) for taxon in taxa))
        for number, path in enumerate(islice(cycle(filter(None, sum(rounds, ()))), count)):
            (folder / path.parent.name).mkdir(exist_ok=True)
            (folder / path.parent.name / f"{number}.jpg").symlink_to(path)

    @_made_once
    def fields(self, count: int, folder: Path) -> None:
        own, linked = fields_in(self.data / "cretan-fields" / "train"), []
        for number in range(count):
            field = own[7 * number % len(own)]  # Stride, so that small sets span several taxa.
            (folder / f"{number}.jpg").symlink_to(field.path)
            linked.append(replace(field, path=folder / f"{number}.jpg"))
        coco.write(folder, linked, taxa_of(linked))

    @_made_once
    def lots(self, count: int, folder: Path) -> None:
        """Link pellet photographs into the folders of two producers."""
        photographs = sorted((self.data / "pellets").glob("*.jp*g"))
        for number in range(count):
            (folder / str(producer := number % 2)).mkdir(exist_ok=True)
            (folder / str(producer) / f"{number}.jpg").symlink_to(photographs[producer])

    @_made_once
    def _enlarged(self, side: int, folder: Path) -> None:
        with Image.open(min(self.crops(1).glob("*/*"))) as image:
            image.resize((side, side * image.height // image.width)).save(folder / "grain.jpg")

    def grain(self, side: int) -> Path:
        return self._enlarged(side) / "grain.jpg"

    def archive(self, count: int) -> Path:
        path = self.scratch / f"{count}.zip"
        if not path.exists():
            shutil.make_archive(str(path.with_suffix("")), "zip", self.crops(count))
        return path

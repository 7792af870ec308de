"""Training progress: sample sheets, TensorBoard curves and a quick score for each snapshot."""

import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from palynology.core.image_stack import Images
from palynology.core.picture import Floats, Pixels, contact_sheet, save_as_figure
from palynology.nn.tensors import from_tensor, to_tensor
from training.metrics.distances import frechet_distance
from training.trainer import Trainer

CPU_SAMPLES = 96


class Monitor:
    def __init__(self, trainer: Trainer, frames: Images, labels: list[int], folder: Path) -> None:
        self._trainer, self._folder, self._events = trainer, folder, list[Event]()
        self._curves = folder / "logs" / f"events.out.tfevents.{time.time_ns()}"
        count = CPU_SAMPLES if trainer.device.type == "cpu" else 1024
        order = np.argsort(labels, kind="stable")
        shares = np.cumsum(1 / np.bincount(labels)[labels][order])  # Equal for every taxon.
        rows = order[np.searchsorted(shares / shares[-1], (np.arange(count) + 0.5) / count)]
        self._labels = torch.tensor(labels, device=trainer.device)[rows].split(8)
        self._real = self._pooled_features([frames[part] for part in rows.reshape(-1, 8)])

    def note(self, values: Mapping[str, float]) -> None:
        """Buffer one TensorBoard scalar per tag, at the current image count."""
        event = Event(wall_time=time.time(), step=self._trainer.images_seen)
        for tag, value in values.items():
            event.summary.value.add(tag=tag, simple_value=value)
        self._events.append(event)

    @torch.no_grad()
    def look(self) -> float:
        """Save a sheet of fixed-seed EMA samples; return their Fréchet distance to real frames.

        It uses backbone features, so that snapshots are chosen independently of `score`'s networks.
        """
        generator, drawn = self._trainer.networks.average, []
        for index, labels in enumerate(self._labels):
            z = generator.z_from_seeds(list(range(8 * index, 8 * index + 8)))
            drawn.append(from_tensor(generator(generator.per_layer(generator.mapping(z, labels)))))
        sheet = self._folder / "samples" / f"{self._trainer.images_seen / 1000:07.1f}-kimg.png"
        sheet.parent.mkdir(exist_ok=True)
        tiles = [tile for batch in drawn for tile in batch]
        shown = tiles[:: len(tiles) // CPU_SAMPLES][:CPU_SAMPLES]
        save_as_figure(contact_sheet(shown, 12), sheet, compress_level=3)
        distance = frechet_distance(self._real, self._pooled_features(drawn))
        self.note({"quality/trunk_distance": distance})
        return distance

    def flush(self) -> None:
        """Write the buffered scalars. Call at checkpoints only, so resuming repeats no point."""
        self._curves.parent.mkdir(exist_ok=True)
        with self._curves.open("ab") as file:
            for event in self._events:
                RecordWriter(file).write(event.SerializeToString())
        self._events.clear()

    @torch.no_grad()
    def _pooled_features(self, batches: list[Pixels]) -> Floats:
        trainer = self._trainer
        stages = (trainer.backbone(to_tensor(batch).to(trainer.device)) for batch in batches)
        rows = [torch.cat([stage.mean((2, 3)) for stage in maps], dim=1) for maps in stages]
        return torch.cat(rows).cpu().numpy()

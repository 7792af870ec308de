"""Write a synthetic set in blocks, so that it can be resumed and shared among workers."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from palynology.core.errors import OnError, PollenError, note, raise_error, short_list
from palynology.core.parallel import in_parallel
from palynology.core.picture import CORNERS, Picture
from palynology.core.progress import OnProgress, no_progress
from palynology.core.taxa import folder_names
from palynology.detection.duplicates import Provenance, signature_of
from palynology.detection.splits import fields_in
from palynology.io.archives import Sources
from palynology.io.documents import write_document
from palynology.io.files import AnyPath
from palynology.io.labels import Annotation, Field, coco, yolo
from palynology.io.outputs import new_folder
from palynology.io.tables.csv_file import write_table
from palynology.morphometry.ruler import traits_of
from palynology.slides.backgrounds import Backgrounds
from palynology.slides.composition import Cutout, compose
from studio.api import Studio
from studio.model.folder import Model
from studio.progress import with_progress
from studio.synthetic.export_spec import CROPS_PER_BLOCK, ExportSpec, Span, Taxa, export_spec
from studio.synthetic.sampler import COPY, REASONS, Sample, Sampler
from training.distributed import process_group
from training.networks.upsampler import upsampled

_FORMAT = 1
_ORIGIN = ("file", "kind", "model", "seed", "taxon")
_TRAITS = ("unit", "area", "diameter", "round", "spike")
_STALE_FILES = ("export.json", "labels", "data.yaml", "annotations.json")
_BLOCKS = "checkpoint-blocks"
Json = dict[str, Any]


@dataclass(frozen=True)
class Exported:
    """The result of `export`.

    Attributes:
        images, grains: Number of crops or slides, and of grains in them.
        taxa: Grains of each taxon.
        dropped: Discarded samples by reason: "no_grain", "rejected" (by the CNN), "out_of_range"
            and "copy" (of a training grain; None if the model has no fingerprints).
        replaced: For each taxon that kept failing, how many of its grains other taxa replaced.
    """

    images: int
    grains: int
    taxa: dict[str, int]
    dropped: dict[str, int | None]
    replaced: dict[str, int]


@with_progress
def export(
    lab: Studio,
    output: AnyPath,
    count: int | None = None,
    format: str = "yolo",
    *,
    seed: int = 0,
    taxa: Taxa = (),
    top_up: bool = False,
    size: Span = None,
    spike: Span = None,
    round: Span = None,
    grains: int = 20,
    side: int = 640,
    backgrounds: AnyPath | None = None,
    measure: bool = False,
    overwrite: bool = False,
    report: OnProgress = no_progress,
    skip: OnError = raise_error,
) -> Exported | None:
    """Write a synthetic training set of crops or annotated slides.

    Repeat an interrupted call to resume it. Under `torchrun`, the workers share the work.

    Args:
        lab: The `Studio` whose model is used.
        output: Folder for images/, any annotations, manifest.csv and export.json.
        count: Number of crops or slides. Optional if `taxa` has counts or `top_up` is set; if it
            is given too, those counts become proportions.
        format: "crops", or slides annotated as "yolo" or "coco".
        seed: Random seed, from 0.
        taxa: Taxon names, or a mapping of names to grain counts. Default: all.
        top_up: Generate as many grains as each taxon lacks of the commonest training taxon.
        size, spike, round: Trait ranges, as "LOW:HIGH" or a pair; either end may be left open.
            Size is a diameter in the model's unit, µm or px.
        grains: Grains on each slide, 1 to 200.
        side: Side of a slide in px, 128 to 4096.
        backgrounds: Annotated real fields whose backgrounds to use. For slides only.
        measure: List each grain's traits in the manifest, which is slower.

    Returns: An `Exported`, or None in all but the first `torchrun` worker.
    Raises: PollenError for an invalid option, or a taxon or range that the model fails to generate.
    """
    model, spans = lab.model, {"size": size, "spike": spike, "round": round}
    spec = export_spec(model, format, count, seed, taxa, top_up, spans, grains, side, measure)
    if backgrounds is not None and spec.crops:
        raise PollenError("backgrounds are for slides; crops have a plain ground")
    with process_group() as workers, Sources(skip) as sources:
        report, draft = report if workers.is_main else no_progress, Path()
        real_backgrounds = _backgrounds(backgrounds, sources, report)
        writer = _BlockWriter(model, spec, real_backgrounds, free=not (taxa or top_up))
        if workers.is_main:
            destination = new_folder(
                output, overwrite, writer.inputs, resumes=writer.identity, outdates=_STALE_FILES
            )
            draft = sources.enter_context(destination)
        folder = workers.broadcast(draft.resolve())
        share = range(workers.rank, spec.blocks, workers.count)
        pending = (block for block in share if not _record_path(folder, block).exists())
        for block in in_parallel(lambda block: writer.make(folder, block), pending):
            report("Exporting", block / spec.blocks)
        workers.barrier()
        report("Exporting", 1)
        return writer.finish(folder) if workers.is_main else None


def _backgrounds(
    source: AnyPath | None, sources: Sources, report: OnProgress
) -> Backgrounds | None:
    if source is None:
        return None
    fields = [field for field in fields_in(source, "train", sources, report) if field.real]
    if not fields:
        raise PollenError(f"{source}: holds no real training fields to take backgrounds from")
    return Backgrounds(fields, report)


def _record_path(folder: Path, block: int) -> Path:
    return folder / _BLOCKS / f"{block}.json"


class _BlockWriter:
    def __init__(
        self, model: Model, spec: ExportSpec, backgrounds: Backgrounds | None, free: bool
    ) -> None:
        self._model, self._spec, self._backgrounds = model, spec, backgrounds
        self._measured = spec.measure or bool(spec.ranges)
        outlines = self._measured or not spec.crops
        self._sampler = Sampler(model, outlines, spec.ranges, spec.classes if free else ())
        self._sequence, self._names = spec.sequence(), model.taxa or ["grain"]
        self._folders = folder_names(self._names[label] for label in spec.classes)
        signatures = tuple(map(signature_of, backgrounds.fields)) if backgrounds else ()
        self.inputs = [field.path for field in backgrounds.fields] if backgrounds else []
        self._provenance = Provenance.read(model.folder) + Provenance(signatures)
        self.identity = ascii((model.card.id, spec, free, [one.digest for one in signatures]))

    def make(self, folder: Path, block: int) -> int:
        """Write a block's images, and then the record that marks the block as complete."""
        spec, rng = self._spec, np.random.default_rng([self._spec.seed, block])
        labels = spec.labels(block, self._sequence, rng)
        grains, dropped = self._sampler.draw(labels, rng)
        rows, pictures = [self._row(grain) for grain in grains], dict[str, Picture]()
        if spec.crops:
            numbers = range(block * CROPS_PER_BLOCK, spec.count)
            rows = rows[: len(numbers)]
            for number, row, grain in zip(numbers, rows, grains, strict=False):
                row["file"] = f"images/{self._folders[row['taxon']]}/{number:06}.png"
                pictures[row["file"]] = grain.picture
        else:
            split = "val" if spec.format == "yolo" and block % 10 == 9 else "train"
            file = f"images/{split}/{block:06}.png"
            enlarge = upsampled if self._model.card.draws_frames else None
            cutouts = [
                Cutout(one.picture, one.outline, "", enlarge) for one in grains if one.outline
            ]
            pictures[file], annotations = compose(cutouts, spec.side, rng, self._backgrounds)
            for row, annotation, one in zip(rows, annotations, cutouts, strict=True):
                row.setdefault("unit", one.picture.scale.unit)
                row.setdefault("diameter", one.per_pixel * one.body.diameter)
                row |= {"file": file, **dict(zip(CORNERS, annotation.box, strict=True))}
                if spec.format == "coco" and annotation.outline is not None:
                    row["outline"] = annotation.outline.round(1).tolist()
        for file, picture in pictures.items():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            picture.save(folder / file)
        (folder / _BLOCKS).mkdir(exist_ok=True)
        pairs = zip(labels[: len(rows)], grains, strict=False)
        replaced = Counter(self._names[label] for label, grain in pairs if grain.label != label)
        record = {"rows": rows, "dropped": dropped, "replaced": replaced}
        write_document(_record_path(folder, block), record, indent=None)
        return block

    def _row(self, grain: Sample) -> Json:
        picture, taxon = grain.picture, self._names[grain.label]
        row = {"kind": picture.kind, "model": picture.model_id, "seed": grain.seed, "taxon": taxon}
        outline = grain.outline if self._measured else None
        traits = asdict(traits_of(outline, picture.scale)) if outline else {}
        targets = {f"{name}_target": value for name, value in grain.targets.items()}
        return row | targets | {name: traits[name] for name in _TRAITS if traits}

    def finish(self, folder: Path) -> Exported:
        spec, taxa, dropped, replaced = self._spec, *(Counter[str]() for _ in range(3))

        def records() -> Iterator[Json]:
            for block in range(spec.blocks):
                yield json.loads(_record_path(folder, block).read_bytes())

        def rows() -> Iterator[Json]:
            for record in records():
                dropped.update(record["dropped"])
                replaced.update(record.get("replaced", {}))
                taxa.update(row["taxon"] for row in record["rows"])
                yield from record["rows"]

        traits = _TRAITS if self._measured else ("unit", "diameter") * (not spec.crops)
        columns = _ORIGIN + traits + CORNERS * (not spec.crops)
        targets = tuple(f"{name}_target" for name in spec.ranges)
        write_table(folder / "manifest.csv", columns + targets, rows())
        if not spec.crops:
            fields = (self._field(folder, record["rows"]) for record in records())
            (yolo if spec.format == "yolo" else coco).write(folder, fields, list(self._folders))
        reasons: dict[str, int | None] = {reason: dropped[reason] for reason in REASONS}
        reasons |= {} if self._model.fingerprints else {COPY: None}
        counts = {name: taxa[name] for name in sorted({*taxa, *replaced})}
        done = Exported(spec.count, taxa.total(), counts, reasons, dict(sorted(replaced.items())))
        if replaced:
            short = [
                f"{name} has {have} of {have + n}" if (have := taxa[name]) else f"{name} is missing"
                for name, n in replaced.most_common()
            ]
            note(
                f"the model seldom draws some taxa well enough, so others stand in for them "
                f"({short_list(short)}); train it for longer, or name the taxa to insist on them"
            )
        about = {"format": _FORMAT, "model": self._model.card.id, "seed": spec.seed}
        write_document(folder / "export.json", about | asdict(done))
        self._provenance.save(folder)
        return done

    def _field(self, folder: Path, rows: list[Json]) -> Field:
        annotations = []
        for row in rows:
            box = row["x0"], row["y0"], row["x1"], row["y1"]
            outline = np.array(row["outline"]) if "outline" in row else None
            annotations.append(Annotation(box, row["taxon"], outline))
        return Field(folder / rows[0]["file"], self._spec.side, self._spec.side, tuple(annotations))

"""The studio's work on many files at once: sampling and projecting."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import studio
from palynology.budget import Report, quiet, track
from palynology.collection import Specimen, with_pictures
from palynology.errors import PollenError, Skip, stop
from palynology.files import AnyPath, find_images, unique_stems
from palynology.images import Picture
from palynology.tables import Row, read_values, write_table
from palynology.tables import read_table as read_table  # noqa: PLC0414 (part of the API)
from studio.api import Studio
from studio.latent import Latent
from studio.outputs import new_folder
from studio.projecting import batch_size
from studio.results import Projection

Images = Iterable[AnyPath] | AnyPath
_DRAWN = 64
_PROJECTED = (
    "file",
    "kind",
    "model",
    "source",
    "fit",
    "psnr_db",
    "mismatch",
    "diameter_error",
    "fault",
)


def generate(
    lab: Studio,
    output: AnyPath,
    seeds: Sequence[int] = (),
    latents: Sequence[AnyPath] = (),
    *,
    taxon: str | None = None,
    truncation: float = 1,
    overwrite: bool = False,
    report: Report = quiet,
) -> list[Row]:
    """One PNG a seed or latent file, unfiltered, and ``manifest.csv``, whose rows it returns."""
    if bool(seeds) == bool(latents):
        raise PollenError("give either --seeds or --latents")
    if latents and (taxon is not None or truncation != 1):
        raise PollenError("--taxon and --truncation apply to seeds; a latent is drawn as it is")
    labels, rows = lab.model.labels(seeds, taxon), list[Row]()
    with new_folder(output, overwrite, latents) as folder:

        def keep(picture: Picture, name: str, **about: object) -> None:
            if (folder / name).exists():
                raise PollenError(f"two latents would both be drawn as {name}; rename a file")
            picture.save(folder / name)
            rows.append({"file": name, "kind": picture.kind, "model": picture.model_id, **about})

        for start in track(range(0, len(seeds), _DRAWN), "Generating", report) if seeds else ():
            samples = lab.samples(seeds[start : start + _DRAWN], taxon, truncation)
            for index, picture in enumerate(samples.pictures, start):
                name = lab.taxa[labels[index]] if lab.taxa else None
                keep(
                    picture,
                    f"seed{seeds[index]:04}.png",
                    seed=seeds[index],
                    taxon=name,
                    truncation=truncation,
                )
        for path, stem in unique_stems(map(Path, latents)).items():
            drawn = lab.batch(path).pictures
            for number, picture in enumerate(drawn):
                keep(picture, f"{stem}{f'.{number:04}' * (len(drawn) > 1)}.png", latent=str(path))
        write_table(
            folder / "manifest.csv",
            ("file", "kind", "seed", "taxon", "truncation", "model", "latent"),
            rows,
        )
    return rows


def project_files(
    lab: Studio,
    images: Images,
    output: AnyPath,
    *,
    um_per_px: float | None = None,
    figure: str | None = None,
    overwrite: bool = False,
    report: Report = quiet,
    skip: Skip = stop,
) -> list[Row]:
    """A latent, a reconstruction and the framed original for each image, and ``manifest.csv``.

    With ``figure``, which is png, svg or pdf, each fit is also drawn in ``figures``.
    """
    stems, rows = unique_stems(find_images(images)), list[Row]()
    with new_folder(output, overwrite, stems) as folder:
        unread = _pictures(stems, "Projecting", um_per_px, report, skip)
        while batch := dict(islice(unread, batch_size(lab.model))):
            for path, fit in zip(batch, lab.fit(list(batch.values())), strict=True):
                row: dict[str, object] = {"source": str(path), "fit": "no grain found"}
                if fit:
                    name = stems[path]
                    fit.latent.save(folder / f"{name}.npz")
                    fit.latent.picture.save(folder / f"{name}.png")
                    fit.target.save(folder / f"{name}.target.png")
                    if figure:
                        (folder / "figures").mkdir(exist_ok=True)
                        studio.save_fit(lab, fit, folder / "figures" / f"{name}.{figure}")
                    row |= {"file": f"{name}.png", **_quality(fit)}
                rows.append(row)
        write_table(folder / "manifest.csv", _PROJECTED, rows)
    return rows


def _quality(fit: Projection) -> Row:
    return {
        "kind": fit.latent.kind,
        "model": fit.latent.model.card.id,
        "fit": "poor" if fit.poor else "good",
        "psnr_db": fit.psnr_db,
        "mismatch": fit.mismatch,
        "diameter_error": fit.diameter_error,
        "fault": fit.fault,
    }


def vector_from_table(
    lab: Studio, table: AnyPath, column: str | None = None, report: Report = quiet
) -> Latent:
    """The direction in which a CSV's values rise. Its ``file`` column names images or latents."""
    values = read_values(Path(table), column)
    return lab.vector_from(
        [_beside(Path(table), name) for name in values], list(values.values()), report
    )


def _beside(table: Path, name: str) -> Path:
    """A table names files from its own folder or, as `measure` writes it, from the present one."""
    name = name.replace("\\", "/")
    found = {path.resolve() for path in (table.parent / name, Path(name)) if path.is_file()}
    if len(found) != 1:
        cause = "is both beside it and in the present folder" if found else "was not found"
        raise PollenError(f"{table}: its file {name!r} {cause}")
    return found.pop()


def save_table(rows: Sequence[Row], path: AnyPath) -> None:
    """Rows as a CSV that spreadsheets open correctly."""
    write_table(Path(path), list(dict.fromkeys(name for row in rows for name in row)), rows)


def _pictures(
    paths: Iterable[Path], stage: str, um_per_px: float | None, report: Report, skip: Skip
) -> Iterator[tuple[Path, Picture]]:
    for specimen, picture in with_pictures(
        [Specimen(path) for path in paths], stage, um_per_px, report, skip
    ):
        yield specimen.path, picture

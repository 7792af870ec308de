"""The studio's work on many files at once: sampling and projecting."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import studio
from palynology.core.budget import Report, quiet, track
from palynology.core.errors import PollenError, Skip, attempt, sifted, stop
from palynology.core.picture import Picture
from palynology.io.archives import Sources
from palynology.io.files import AnyPath, Paths, located, unique_stems
from palynology.io.images import each_picture, images_in
from palynology.io.labels.image_index import Album
from palynology.io.outputs import new_folder
from palynology.io.tables.csv_file import Row, write_table
from palynology.io.tables.spreadsheet import read_values
from studio.api import Studio
from studio.grains.latent import Latent
from studio.grains.projection import batch_size
from studio.grains.results import Projection
from studio.progress import showing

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


@showing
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


@showing
def project_files(
    lab: Studio,
    images: Paths,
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
    with Sources(skip) as sources:
        stems, rows = unique_stems(images_in(sources.open_all(images))), list[Row]()
        folder = sources.enter_context(new_folder(output, overwrite, stems))
        unread = each_picture(
            lambda *read: read, list(stems), "Projecting", report, sources.skip, um_per_px, 1
        )
        while batch := dict(islice(unread, batch_size(lab.model))):
            for path, fit in zip(batch, lab.fit(list(batch.values())), strict=True):
                row: dict[str, object] = {"source": sources.shown(path), "fit": "no grain found"}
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


@showing
def vector_from_table(
    lab: Studio,
    table: AnyPath,
    column: str | None = None,
    report: Report = quiet,
    skip: Skip = stop,
) -> Latent:
    """The direction in which a CSV's values rise. Its ``file`` column names images or latents."""
    values = read_values(Path(table), column)
    album = Album(Path(table).parent)
    found = (
        attempt(lambda name: (_beside(Path(table), name, album), values[name]), name)
        for name in values
    )
    rows = list(sifted(found, skip))
    return lab.vector_from([file for file, _ in rows], [value for _, value in rows], report, skip)


def _beside(table: Path, name: str, album: Album) -> Path:
    """A table names files from its own folder or, as `measure` writes it, from the present one."""
    name = name.replace("\\", "/")
    found = {
        path.resolve() for path in (table.parent / name, Path(name)) if located(path)[0].is_file()
    }
    if len(found) > 1:
        raise PollenError(f"{table}: its file {name!r} is both beside it and in the present folder")
    return found.pop() if found else album.find(name)

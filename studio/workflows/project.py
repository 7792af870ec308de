"""Project many images to latent files."""

from dataclasses import replace
from itertools import islice

import studio
from palynology.core.errors import OnError, raise_error
from palynology.core.picture import PICTURES
from palynology.core.progress import OnProgress, no_progress
from palynology.io.archives import Sources
from palynology.io.files import AnyPath, Paths, unique_stems
from palynology.io.images import each_picture, images_in
from palynology.io.outputs import check_suffix, new_folder
from palynology.io.tables.csv_file import Row, write_table
from studio.api import Studio
from studio.grains.projection import batch_size
from studio.grains.results import Projection
from studio.progress import with_progress
from studio.workflows.results import ManifestRow

_ORIGIN_COLUMNS = ("file", "kind", "model", "source", "photograph")
_FIT_COLUMNS = ("fit", "psnr_db", "mismatch", "diameter_error", "fault", "detail")


@with_progress
def project_files(
    lab: Studio,
    images: Paths,
    output: AnyPath,
    *,
    um_per_px: float | None = None,
    figure: str | None = None,
    photograph: bool = True,
    format: str = "png",
    overwrite: bool = False,
    report: OnProgress = no_progress,
    skip: OnError = raise_error,
) -> list[ManifestRow]:
    """Project each image, and write its latent, its reconstruction and the framed original.

    Args:
        lab: The `Studio` whose model is used.
        images: Image files, folders or zips.
        output: Folder for STEM.npz, STEM.png, STEM.target.png and manifest.csv.
        um_per_px: Pixel size in µm; overrides the images' own scale.
        figure: "png", "svg" or "pdf", to plot each fit in figures/ as well.
        photograph: Keep each photograph's detail with its latent. If false, draw from w alone.
        format: "png", or "tif", whose scale Fiji reads.

    Returns: The manifest's rows, one for each image, including those without a grain.
    Raises: PollenError if there are no images, or one is unreadable.
    """
    check_suffix(f"STEM.{format}", PICTURES)
    with Sources(skip) as sources:
        stems, rows = unique_stems(images_in(sources.open_all(images))), list[Row]()
        folder = sources.enter_context(new_folder(output, overwrite, stems))
        pictures = each_picture(
            lambda *read: read, list(stems), "Projecting", report, sources.skip, um_per_px, 1
        )
        while batch := dict(islice(pictures, batch_size(lab.model))):
            fits = lab.fit(list(batch.values()))
            fits = fits if photograph else [fit and fit.without_photograph for fit in fits]
            for path, fit in zip(batch, fits, strict=True):
                row: dict[str, object] = {"source": sources.shown(path), "fit": "no grain found"}
                if fit:
                    name = stems[path]
                    replace(fit.latent, name=path.stem).save(folder / f"{name}.npz")
                    fit.latent.picture.save(folder / f"{name}.{format}")
                    fit.target.save(folder / f"{name}.target.{format}")
                    if figure:
                        (folder / "figures").mkdir(exist_ok=True)
                        studio.save_fit(lab, fit, folder / "figures" / f"{name}.{figure}")
                    row |= {"file": f"{name}.{format}", **_quality(fit)}
                rows.append(row)
        write_table(folder / "manifest.csv", _ORIGIN_COLUMNS + _FIT_COLUMNS, rows)
    return list(map(ManifestRow, rows))


def _quality(fit: Projection) -> Row:
    return {
        "kind": fit.latent.kind,
        "model": fit.latent.model.card.id,
        "fit": "poor" if fit.poor else "good",
        "psnr_db": fit.psnr_db,
        "mismatch": fit.mismatch,
        "diameter_error": fit.diameter_error,
        "fault": fit.fault,
        "detail": fit.detail,
        "photograph": fit.latent.picture.photograph,
    }

"""Render seeds or latent files to a folder of images."""

from collections.abc import Sequence
from pathlib import Path

from palynology.core.errors import PollenError
from palynology.core.picture import PICTURES, Picture
from palynology.core.progress import OnProgress, no_progress, track
from palynology.io.files import AnyPath, unique_stems
from palynology.io.outputs import check_suffix, new_folder
from palynology.io.tables.csv_file import Row, write_table
from studio.api import Studio
from studio.grains.batch import Latents
from studio.progress import with_progress
from studio.workflows.results import ManifestRow

_BATCH = 64
_COLUMNS = ("file", "kind", "seed", "taxon", "truncation", "model", "latent", "photograph")


@with_progress
def generate(
    lab: Studio,
    output: AnyPath,
    seeds: Sequence[int] = (),
    latents: Sequence[AnyPath] = (),
    *,
    taxon: str | None = None,
    truncation: float = 1,
    frames: bool = False,
    format: str = "png",
    overwrite: bool = False,
    report: OnProgress = no_progress,
) -> list[ManifestRow]:
    """Write one picture for each seed or latent, unfiltered, and manifest.csv.

    Args:
        lab: The `Studio` whose model is used.
        output: Folder to write.
        seeds, latents: Seeds to sample, or latent .npz files to render. Give one of the two.
        taxon: Taxon of the seeds. By default, taxa follow the training frequencies.
        truncation: ψ for the seeds, 0 to 2. Below 1, grains are more typical and less varied.
        frames: Write the generator's own frames (`Latent.frame`) instead of sharp pictures.
        format: "png", or "tif", whose scale Fiji reads.

    Returns: The manifest's rows, one for each image.
    Raises: PollenError for an unknown taxon, a bad latent file, or invalid or conflicting options.
    """
    if bool(len(seeds)) == bool(latents):
        raise PollenError("give either --seeds or --latents")
    if latents and (taxon is not None or truncation != 1):
        raise PollenError("--taxon and --truncation apply to seeds; a latent is drawn as it is")
    check_suffix(f"seed.{format}", PICTURES)
    labels, rows = lab.model.labels(seeds, taxon), list[Row]()
    with new_folder(output, overwrite, latents) as folder:

        def save(picture: Picture, name: str, **about: object) -> None:
            if (folder / name).exists():
                raise PollenError(f"two latents would both be drawn as {name}; rename a file")
            picture.save(folder / name)
            about |= {
                "kind": picture.kind,
                "model": picture.model_id,
                "photograph": picture.photograph,
            }
            rows.append({"file": name, **about})

        def pictures_of(batch: Latents) -> list[Picture]:
            return batch.frames if frames else batch.pictures

        starts = range(0, len(seeds), _BATCH)
        for start in track(starts, "Generating", report) if starts else ():
            samples = lab.samples(seeds[start : start + _BATCH], taxon, truncation)
            for index, picture in enumerate(pictures_of(samples), start):
                seed, name = seeds[index], lab.taxa[labels[index]] if lab.taxa else None
                save(
                    picture, f"seed{seed:04}.{format}", seed=seed, taxon=name, truncation=truncation
                )
        for path, stem in unique_stems(map(Path, latents)).items():
            drawn = pictures_of(lab.batch(path))
            for number, picture in enumerate(drawn):
                save(
                    picture,
                    f"{stem}{f'.{number:04}' * (len(drawn) > 1)}.{format}",
                    latent=str(path),
                )
        write_table(folder / "manifest.csv", _COLUMNS, rows)
    return list(map(ManifestRow, rows))

"""The studio's work on many files at once: sampling and projecting."""

from collections.abc import Sequence
from pathlib import Path

from palynology.core.errors import PollenError
from palynology.core.picture import Picture
from palynology.core.progress import OnProgress, no_progress, track
from palynology.io.files import AnyPath, unique_stems
from palynology.io.outputs import new_folder
from palynology.io.tables.csv_file import Row, write_table
from studio.api import Studio
from studio.progress import with_progress
from studio.workflows.results import ManifestRow

_DRAWN = 64


@with_progress
def generate(
    lab: Studio,
    output: AnyPath,
    seeds: Sequence[int] = (),
    latents: Sequence[AnyPath] = (),
    *,
    taxon: str | None = None,
    truncation: float = 1,
    overwrite: bool = False,
    report: OnProgress = no_progress,
) -> list[ManifestRow]:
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
    return list(map(ManifestRow, rows))

"""Commands that edit grains in w and learn vectors."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import studio
from palynology.core import limits
from palynology.core.errors import PollenError
from palynology.io.outputs import FIGURES, STILLS, check_suffix, new_files
from studio.cli import checks, options
from studio.cli.console import CommandProgress, show
from studio.cli.options import source_option
lazy from palynology.core.picture import PICTURES
lazy from studio.model.user_vectors import check_saving
lazy from vectors.targets import resolve_share

Target = Annotated[str | None, Option(help="+25%, -1sd, or an absolute value such as 35um.")]
AxisValues = Annotated[str | None, Option(help="Such as 20um,30um or -25%,+0%,+25%.")]
Trait = Annotated[str, Option(help="size, spike, round, or one of the model's own vectors.")]


def edit(
    grain: options.GrainName,
    output: options.File,
    size: Target = None,
    spike: Target = None,
    round: Target = None,
    hold: Annotated[bool, Option(help="Keep the other traits as they are.")] = True,
    add: Annotated[list[str] | None, Option(help="Add a vector first: spike=+50%.")] = None,
    figure: Annotated[Path | None, Option(help="Also draw it beside the original.")] = None,
    caption: options.Caption = None,
    photograph: options.Photograph = True,
    um_per_px: options.PixelSize = None,
    model: options.ModelName = "bundled",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Make a grain larger, spinier or rounder. Writes a PNG or TIFF and, beside it, its latent."""
    check_suffix(output, PICTURES)
    outputs = [output, output.with_suffix(".npz")]
    if figure:
        check_suffix(figure, FIGURES)
        if figure.resolve() == output.resolve():
            raise PollenError(f"{figure}: give the figure and the picture different names")
        outputs.append(figure)
    with CommandProgress(), new_files(outputs, overwrite, [grain]) as (picture, latent, *drawn):
        lab = studio.Studio.load(model)
        offsets = [_parse_offset(lab, text) for text in add or ()]
        original = _opened(lab, grain, um_per_px, photograph)
        result = lab.try_edit(sum(offsets, original), size, spike, round, hold)
        result.latent.picture.save(picture)
        result.latent.save(latent)
        for draft in drawn:
            pair, titles = [original, result.latent], ["Original", "Edited"]
            studio.save_strip(lab, pair, draft, caption=caption, titles=titles)
    unit, lines = result.latent.scale.unit, []
    for name, measured in result.measured.items():
        asked = "held" if hold else "free"
        if name in result.requested:
            asked = f"requested {result.requested[name]:.4g}"
        history = f"was {result.before[name]:.4g}, {asked}, " if result.requested else ""
        lines.append(f"{name}{f' ({unit})' * (name == 'size')}: {history}measured {measured:.4g}")
    facts = {key: value for key, value in vars(result).items() if key != "latent"}
    show({"file": str(output), "unit": unit, **facts}, as_json, "\n".join([*lines, *result.notes]))


def _opened(
    lab: studio.Studio, grain: str, um_per_px: float | None, photograph: bool
) -> studio.Latent:
    latent = lab.grain(grain, um_per_px)
    return latent if photograph else latent.without_photograph


def _parse_offset(lab: studio.Studio, text: str) -> studio.Latent:
    name, _, share = text.rpartition("=")
    if not name:
        raise PollenError(f"--add {text!r}: write a vector and a share of it, as in spike=+50%")
    return resolve_share(f"--add {name}", share) * lab.vector(name.strip())


def grid(
    grain: options.GrainName,
    output: options.File,
    x: Trait = "size",
    y: Trait = "spike",
    x_values: AxisValues = None,
    y_values: AxisValues = None,
    hold: Annotated[bool, Option(help="Measured edits, instead of plain vectors.")] = True,
    original: Annotated[bool, Option("--original", help="Show it beside the edits.")] = False,
    caption: options.Caption = None,
    photograph: options.Photograph = True,
    um_per_px: options.PixelSize = None,
    model: options.ModelName = "bundled",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Draw a grid of edits to a grain along two traits (.png, .svg, .pdf or .gif)."""
    check_suffix(output, FIGURES)
    with CommandProgress() as progress, new_files([output], overwrite, [grain]) as (draft,):
        lab = studio.Studio.load(model)
        latent = _opened(lab, grain, um_per_px, photograph)
        across, up = (None if text is None else text.split(",") for text in (x_values, y_values))
        cells = studio.grid(lab, latent, x, y, hold, progress.report, x_values=across, y_values=up)
        panels = studio.save_cells(lab, cells, draft, x, y, caption=caption, original=original)
    show([panel.facts for panel in panels], as_json, f"Wrote {output}")


def interpolate(
    grains: Annotated[
        list[str], Argument(help="Two or more: .npz, image or seed:42.", callback=checks.grains)
    ],
    output: options.File,
    steps: Annotated[
        int | None,
        Option(
            help="Pictures from one grain to the next: 9, or 24 in a GIF.",
            callback=checks.within(limits.PICTURES, "--steps"),
        ),
    ] = None,
    caption: options.Caption = None,
    photograph: options.Photograph = True,
    um_per_px: options.PixelSize = None,
    model: options.ModelName = "bundled",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Interpolate between grains, and classify each step (.png, .gif, .svg or .pdf)."""
    check_suffix(output, FIGURES)
    if steps is None:
        steps = 24 if output.suffix.lower() == ".gif" else 9
    with CommandProgress() as progress, new_files([output], overwrite, grains) as (draft,):
        lab = studio.Studio.load(model)
        stops = grains if photograph else [_opened(lab, one, um_per_px, False) for one in grains]
        path = lab.interpolate(*stops, steps=steps, um_per_px=um_per_px if photograph else None)
        panels = studio.save_strip(lab, path, draft, progress.report, caption=caption)
    captions = "\n".join(": ".join(panel.caption) for panel in panels)
    show([panel.facts for panel in panels], as_json, captions)


def vector(
    name: Annotated[str, Argument(help="The vector's name.")],
    column: Annotated[str | None, Option(help="A column of `measure` or --table.")] = None,
    table: Annotated[Path | None, Option(help="A CSV of `file` and your values.")] = None,
    first: Annotated[
        list[str] | None, Option("--from", help="Example grains or folders, such as dry.")
    ] = None,
    second: Annotated[
        list[str] | None, Option("--to", help="The other examples, such as hydrated.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Save it in a copy of the model here.")
    ] = None,
    model: options.ModelName = "bundled",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Learn a vector of your own, and save it with the model."""
    if bool(first) != bool(second) or bool(first) == bool(table or column):
        raise PollenError("give --column, or --table, or both --from and --to")
    with CommandProgress() as progress:
        lab = studio.Studio.load(model)
        check_saving(lab.model, name, output, overwrite)
        if first and second:
            learned = lab.vector_between(first, second, progress.report, progress.skip)
        elif table:
            learned = studio.vector_from_table(lab, table, column, progress.report, progress.skip)
        else:
            learned = lab.vector_of(column or "")
        folder = lab.save_vector(name, learned, output, overwrite)
        summary = f"Saved the vector {name} in {folder}"
        show({"vector": name, "model": str(folder)}, as_json, summary)


def morphospace(
    output: options.File,
    grains: Annotated[
        list[str] | None, Argument(help="Grains or folders to mark.", callback=checks.grains)
    ] = None,
    real: Annotated[Path | None, source_option("Show these, not the training grains.")] = None,
    model: options.ModelName = "bundled",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Plot real and generated grains on the principal axes of w, and trait correlations."""
    check_suffix(output, STILLS)
    with CommandProgress() as progress:
        with new_files([output], overwrite, grains or ()) as (draft,):
            lab = studio.Studio.load(model)
            space = lab.morphospace(real, progress.report, progress.skip)
            marked = lab.batch(grains or (), progress.report, progress.skip)
            studio.save_morphospace(space, draft, marked)
        places = [space.place(latent).tolist() for latent in marked]
        show(space.summary() | {"marked": places}, as_json, f"Wrote {output}")

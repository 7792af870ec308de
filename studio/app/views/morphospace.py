"""The Morphospace tab: a clickable map of the model's grains."""

from collections import Counter
from functools import lru_cache
from typing import Any

import gradio as gr
import numpy as np

import studio
from studio import Morphospace, Studio, save_table
from studio.app.downloads import Command, Download, in_formats
from studio.app.events import Events
from studio.app.grains import Grain
from studio.app.state import Context

_NEIGHBOURS = 12


def build(ui: Events, shown: Any) -> None:
    with gr.Row(elem_classes="split"):
        chart, detail = ui.pane("map", "map"), ui.pane("there")
    ui.on(shown, show, [chart, detail])
    ui.on(chart.act, look, detail, data=True, latest=True)


@lru_cache(4)
def _space(lab: Studio) -> Morphospace:
    return lab.morphospace()


def show(context: Context) -> tuple[str, str]:
    lab, space = context.lab, _space(context.lab)
    grains = [one for one in context.at_hand() if one.model_id == lab.model.card.id]
    cloud, points = space.real or space.generated, [space.place(one.latent) for one in grains]
    naming = lab.describe(grains[0].latent).naming
    taxon = naming.taxon if naming and naming.sure else None
    reach = max(np.percentile(np.abs(cloud.places[:, :2]), 99.7), np.abs(points)[:, :2].max())
    chart = context.render(
        "map.html",
        space=space,
        cloud=cloud,
        kin=cloud.places[[name == taxon for name in cloud.taxa]],
        taxon=taxon,
        marks=list(zip(grains, points, strict=True)),
        reach=float(reach) * 1.1,
        download=_download(lab, space, grains),
    )
    x, y = points[0][:2].tolist()
    return chart, look(context, {"x": x, "y": y})


def look(context: Context, data: dict[str, Any]) -> str:
    """Render the grain generated at a point of the map, and the commonest taxa around it."""
    space, place = _space(context.lab), np.array([data["x"], data["y"]], float).clip(-20, 20)
    cloud = space.real or space.generated
    near = np.argsort(np.linalg.norm(cloud.places[:, :2] - place, axis=1))[:_NEIGHBOURS]
    grain = Grain.named(space.grain_near(*place), "at {:.1f}, {:.1f}".format(*place))
    taxa = [name for name, _ in Counter(cloud.taxa[row] for row in near).most_common(3) if name]
    panel = context.lab.describe(grain.latent)
    return context.render("there.html", grain=grain, panel=panel, taxa=taxa)


def _download(lab: Studio, space: Morphospace, grains: list[Grain]) -> Download:
    def axes(place: np.ndarray) -> dict[str, float]:
        return {f"axis_{number}": value for number, value in enumerate(place.tolist(), 1)}

    def table() -> list[dict[str, object]]:
        rows: list[dict[str, object]] = [
            {"name": one.name, **axes(space.place(one.latent)), **lab.describe(one.latent).facts}
            for one in grains
        ]
        cloud, kind = space.real or space.generated, "real" if space.real else "sampled"
        for row, (taxon, place) in enumerate(zip(cloud.taxa, cloud.places, strict=True)):
            traits = {name: float(values[row]) for name, values in cloud.traits.items()}
            unit = lab.model.card.framing.unit
            rows.append({**axes(place), "kind": kind, "taxon": taxon, "unit": unit, **traits})
        return rows

    latents = [one.latent for one in grains]
    files = in_formats("morphospace", lambda to: studio.save_morphospace(space, to, latents))
    files["morphospace.csv"] = lambda to: save_table(table(), to)
    return Download(files, Command.of(lab, "morphospace", grains, "-o", "morphospace.png"))

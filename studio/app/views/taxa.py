"""The Taxa tab: a gallery of taxa, with samples and reference grains of the chosen one."""

from functools import lru_cache
from typing import Any

import gradio as gr

from studio import Latents, Studio
from studio.app.events import Events
from studio.app.grains import Grain
from studio.app.markup import render
from studio.app.state import Context

_SAMPLES = 9


def build(ui: Events, shown: Any) -> None:
    with gr.Row(elem_classes="split"):
        gallery, detail = ui.pane("gallery", "gallery"), ui.pane("taxon")
    # One answer fills both panes, or a quick click on the gallery could be overwritten.
    ui.on(shown, lambda context: (_gallery(context.lab), show(context)), [gallery, detail])
    ui.on([gallery.act, detail.act], act, detail, data=True)


@lru_cache(4)
def _gallery(lab: Studio) -> str:
    typical = Latents(lab.sample(0, taxon, truncation=0.5) for taxon in lab.taxa)
    return render("gallery.html", taxa=list(zip(lab.taxa, typical.pictures, strict=True)))


def act(context: Context, data: dict[str, Any]) -> str:
    """Choose a taxon, or show its next page of samples."""
    taxon, start = _chosen(context)
    more = data["action"] == "more"
    context.memory["taxon"] = (taxon, start + _SAMPLES) if more else (data["value"], 1)
    return show(context)


def _chosen(context: Context) -> tuple[str | None, int]:
    """Return the chosen taxon and the seed of the first sample to show."""
    taxa = context.lab.taxa
    taxon, start = context.memory.get("taxon", (context.state.original.taxon, 1))
    return taxon if taxon in taxa else next(iter(taxa), None), start


def show(context: Context) -> str:
    lab, (taxon, start) = context.lab, _chosen(context)
    references = [one for one in lab.references if taxon in (one.taxon, None)]
    return context.render(
        "taxon.html",
        taxon=taxon,
        card=lab.model.card,
        real=lab.real_ranges(taxon) if taxon and taxon in lab.model.card.cnn_taxa else {},
        samples=[Grain.sample(lab, seed, taxon) for seed in range(start, start + _SAMPLES)],
        references=[Grain.reference(one) for one in references[:6]],
    )

"""The 25 grains of the latent-space paper's grid."""

from palynology.core.errors import PollenError
from palynology.core.progress import OnProgress, no_progress, track
from palynology.nn.tensors import on_each_core
from studio.api import Studio
from studio.grains.edits import add_plain, edit, towards_edges
from studio.grains.inputs import Grain
from studio.grains.latent import Latent
from studio.progress import with_progress
from vectors.traits import TRAITS

AMOUNTS = (-1, -0.5, 0, 0.5, 1)


@with_progress
def grid(
    lab: Studio, grain: Grain, x: str, y: str, hold: bool = True, report: OnProgress = no_progress
) -> list[Latent]:
    """Row by row, from the top."""
    if x == y:
        raise PollenError(f"a grid needs two different traits out of {', '.join(lab.vectors)}")
    vectors, centre = {name: lab.vector(name) for name in (x, y)}, lab.grain(grain)

    def cell(amounts: dict[str, float]) -> Latent:
        own = [amount * vectors[name] for name, amount in amounts.items() if name not in TRAITS]
        start = sum(own, centre)
        traits = {name: amount for name, amount in amounts.items() if name in TRAITS}
        if not traits or (own and start.traits is None):
            return start
        if not hold:
            return add_plain(start, traits)
        return edit(start, towards_edges(start, traits), hold=True).latent

    cells: list[Latent] = []
    for ups in track([AMOUNTS[:2:-1], AMOUNTS[2:0:-1], AMOUNTS[:1]], "Editing", report):
        places = [{x: across, y: up} for up in ups for across in AMOUNTS]
        moves = [{name: amount for name, amount in place.items() if amount} for place in places]
        cells += on_each_core(cell, moves, lab.model.device)
    return cells

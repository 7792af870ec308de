"""The 5 × 5 grid of edits to one grain, as in the latent-space paper."""

from palynology.core.errors import PollenError
from palynology.core.progress import OnProgress, no_progress, track
from palynology.nn.tensors import map_per_core
from studio.api import Studio
from studio.grains.edits import add_plain, edit, targets_from_amounts
from studio.grains.inputs import Grain
from studio.grains.latent import Latent
from studio.progress import with_progress
from vectors.traits import TRAITS

AMOUNTS = (-1, -0.5, 0, 0.5, 1)


@with_progress
def grid(
    lab: Studio, grain: Grain, x: str, y: str, hold: bool = True, report: OnProgress = no_progress
) -> list[Latent]:
    """Edit a grain from −100% to +100% along two directions, in a 5 × 5 grid.

    For a trait, ±100% is what `Studio.edges` gives. For your own vector, it is the whole vector.

    Args:
        lab: The studio whose model is used.
        grain: The grain at the centre, in any form that `Studio` lists.
        x: The name in `lab.vectors` that rises from left to right.
        y: The name in `lab.vectors` that rises from bottom to top.
        hold: Make measured edits that keep the other traits fixed. If false, add the plain vectors.
    Returns: 25 latents, row by row from the top left.
    Raises: PollenError if `x` and `y` are equal or unknown, or there is no grain to edit.
    """
    if x == y:
        raise PollenError(f"a grid needs two different traits out of {', '.join(lab.vectors)}")
    vectors, centre = {name: lab.vector(name) for name in (x, y)}, lab.grain(grain)

    def cell(amounts: dict[str, float]) -> Latent:
        offsets = [amount * vectors[name] for name, amount in amounts.items() if name not in TRAITS]
        start = sum(offsets, centre)
        traits = {name: amount for name, amount in amounts.items() if name in TRAITS}
        if not traits or (offsets and start.traits is None):
            return start
        if not hold:
            return add_plain(start, traits)
        return edit(start, targets_from_amounts(start, traits), hold=True).latent

    cells: list[Latent] = []
    for rows in track([AMOUNTS[:2:-1], AMOUNTS[2:0:-1], AMOUNTS[:1]], "Editing", report):
        places = [{x: x_amount, y: y_amount} for y_amount in rows for x_amount in AMOUNTS]
        moves = [{name: amount for name, amount in place.items() if amount} for place in places]
        cells += map_per_core(cell, moves, lab.model.device)
    return cells

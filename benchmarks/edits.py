"""Measure whether edits reach their target and keep other traits, and whether morphs are even.

python -m benchmarks.edits DIR [--sampled 200] [--projected 100] [--model MODEL]

DIR is the output of `benchmarks.projection`; contact sheets are written to it. Each grain is edited
once for each trait, to a target drawn uniformly from the real range (for size, on a log scale).
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.lpips import Lpips
from palynology.core.picture import Floats, contact_sheet
from palynology.nn.tensors import map_per_core
from studio import Edit, Latent, Latents, Studio
from studio.grains.edits import real_ranges
from vectors.traits import TRAITS, Values, values_of

MODERATE = (("size", "+25%"), ("spike", "+1sd"), ("round", "-1sd"))


def edit(lab: Studio, trait: str, job: tuple[Latent, float | str]) -> Edit:
    targets = [job[1] if name == trait else None for name in TRAITS]
    return lab.try_edit(job[0], *targets)  # type: ignore[arg-type]


def with_plain_vector(lab: Studio, trait: str, result: tuple[Latent, Edit]) -> Values:
    """Try four amounts of the plain vector (within ±100%); return the traits nearest the target."""
    grain, wanted, tried = result[0], result[1].requested[trait], [result[1].before]
    sign = 1 if wanted > tried[0][trait] else -1
    amount, stride = 0.5, 0.3
    for _ in range(4):
        traits = (grain + sign * amount * lab.vectors[trait]).traits
        tried += [values_of(traits)] if traits else []
        short = traits and sign * (wanted - tried[-1][trait]) > 0
        amount, stride = amount + (stride if short else -stride), stride / 2
    return min(tried[1:] or tried, key=lambda values: abs(values[trait] - wanted))


def errors(grain: Latent, wanted: Values, measured: Values) -> list[float]:
    """Return each trait's error in SDs, followed by the relative error in size."""
    gaps = {name: abs(measured[name] - wanted[name]) for name in TRAITS}
    sds = [gaps[name] / real.sd for name, real in real_ranges(grain).items()]
    return [*sds, gaps["size"] / wanted["size"]]


def targets(grains: Latents, trait: str) -> Floats:
    """Draw a random target for each grain from the trait's real range."""
    ranges = [real_ranges(one)[trait] for one in grains]
    low, high = np.transpose([(real.low, real.high) for real in ranges])
    places = np.random.default_rng(TRAITS.index(trait)).uniform(size=len(grains))
    return low * (high / low) ** places if trait == "size" else low + (high - low) * places


def anywhere(lab: Studio, grains: Latents, trait: str) -> Latents:
    """Edit each grain to a random target, print the errors, and return the edited grains."""
    start, device = time.perf_counter(), lab.model.device
    jobs = list(zip(grains, targets(grains, trait).tolist(), strict=True))
    edits = map_per_core(partial(edit, lab, trait), jobs, device)
    seconds = (time.perf_counter() - start) / len(grains)
    pairs = list(zip(grains, edits, strict=True))
    plain = map_per_core(partial(with_plain_vector, lab, trait), pairs, device)
    print(
        f"  {trait}: reached {np.mean([one.reached[trait] for one in edits]):.0%}, "
        f"vanished {sum(one.latent.traits is None for one in edits)}, {seconds:.2f} s each"
    )
    for name, results in (("edit", [one.measured for one in edits]), ("plain vector", plain)):
        rows = [
            errors(grain, one.before | one.requested, measured)
            for (grain, one), measured in zip(pairs, results, strict=True)
        ]
        median, high = np.median(rows, axis=0), np.percentile(rows, 90, axis=0)
        for kind, (size, spike, roundness, share) in ("median", median), ("90th percentile", high):
            print(
                f"    {name}, {kind}: size {share:.2%} ({size:.3f} SD), "
                f"spike {spike:.3f} SD, round {roundness:.3f} SD",
                flush=True,
            )
    return Latents(one.latent for one in edits)


def survival(lab: Studio, grains: Latents) -> None:
    """Give each grain one of the moderate edits, and print how often its taxon is unchanged."""
    for offset, (trait, target) in enumerate(MODERATE):
        some = grains[offset :: len(MODERATE)]
        jobs = [(grain, target) for grain in some]
        edits = map_per_core(partial(edit, lab, trait), jobs, lab.model.device)
        same = [
            lab.identify(grain).taxon == lab.identify(one.latent).taxon
            for grain, one in zip(some, edits, strict=True)
        ]
        print(f"  {trait} {target}: the CNN's taxon survives in {sum(same)} of {len(same)}")


def morphs(lab: Studio, grains: Latents) -> None:
    """Print how evenly morph steps are spaced by LPIPS, compared with even steps in w."""
    lpips, spreads, found = Lpips(), [], []
    for start, end in zip(grains[:10], grains[::-1], strict=False):
        path = lab.interpolate(start, end)
        straight = Latents(start + place * (end - start) for place in np.linspace(0, 1, len(path)))
        found += [step.traits is not None for step in path]
        for steps in (path, straight):
            pixels = torch.tensor(np.stack([one.pixels for one in steps.pictures]))
            rows = lpips(pixels.permute(0, 3, 1, 2).float())
            gaps = rows.diff(dim=0).norm(dim=1)
            spreads.append(float(gaps.std() / gaps.mean()))
    ours, even_in_w = np.median(np.reshape(spreads, (-1, 2)), axis=0)
    print(f"  morphs: {sum(found)} of {len(found)} steps are grains")
    print(f"  the steps' lengths by LPIPS vary by {ours:.0%}; if even in w, by {even_in_w:.0%}")


def main(options: argparse.Namespace) -> None:
    lab = Studio.load(options.model)
    projected = lab.batch(options.folder / "latents.npz")
    rows = np.linspace(0, len(projected) - 1, options.projected).astype(int)
    sampled = lab.samples(range(100_000, 100_000 + options.sampled))
    for name, grains in (("sampled", sampled), ("projected", Latents(projected[n] for n in rows))):
        if grains:
            print(f"{len(grains)} {name} grains")
            columns = [grains, *(anywhere(lab, grains, trait) for trait in TRAITS)]
            shown = list(zip(*columns, strict=True))[:: max(1, len(grains) // 24)][:24]
            tiles = [one.picture.pixels for row in shown for one in row]
            contact_sheet(tiles, 12).save(options.folder / f"edits-{name}.png")
            survival(lab, grains)
            morphs(lab, grains)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sampled", type=int, default=200)
    parser.add_argument("--projected", type=int, default=100)
    parser.add_argument("--model", default="bundled")
    main(parser.parse_args())

"""Learning user-defined directions in w, and storing them in a model."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from palynology.core.errors import PollenError
from palynology.io.files import AnyPath, weights_path
from palynology.io.outputs import new_files, new_folder
from palynology.morphometry.ruler import NUMERIC
from palynology.nn.tensors import read_arrays, save_arrays
from studio.grains.latent import Latent, combine
from studio.model.card import BUNDLED
from studio.model.folder import Model
from vectors.directions import column_vector, extreme_weights
from vectors.traits import COLUMNS, TRAITS

_FILE = "own-vectors"
_MIN_VALUES = 4


def from_column(model: Model, column: str) -> Latent:
    name = column.strip().casefold()
    name = COLUMNS.get(name, name)
    if name not in NUMERIC:
        raise PollenError(f"no measured column {column!r}; choose from {', '.join(NUMERIC)}")
    if len(np.unique(model.survey[name])) < 2:
        raise PollenError(f"{name} does not vary among this model's samples")
    return Latent(column_vector(model.generator, model.survey, name), model)


def check_values(values: Sequence[float]) -> None:
    if len(values) < _MIN_VALUES or not np.isfinite(values).all() or np.ptp(values) == 0:
        raise PollenError(f"a vector needs {_MIN_VALUES} grains whose values are not all equal")


def from_values(grains: Sequence[Latent], values: Sequence[float]) -> Latent:
    check_values(values)
    return _direction(grains, extreme_weights(np.array(values, float)[:, None]).tolist())


def between(first: Sequence[Latent], second: Sequence[Latent]) -> Latent:
    if not first or not second:
        raise PollenError("each set of examples needs a grain")
    weights = [-1 / len(first)] * len(first) + [1 / len(second)] * len(second)
    return _direction([*first, *second], weights)


def _direction(grains: Sequence[Latent], weights: Sequence[float]) -> Latent:
    """Sum grains with weights that add up to zero, which gives a direction with no unit."""
    if len({grain.scale.unit for grain in grains}) > 1:
        raise PollenError("only some of these grains are calibrated, so sizes cannot be compared")
    return replace(combine(grains, weights), anchors=())


def read_vectors(model: Model) -> dict[str, Latent]:
    ws, zooms = (model.optional(_FILE, f"{part}.") for part in ("w", "log_zoom"))
    return {name: Latent(ws[name], model, log_zoom=float(zooms[name])) for name in sorted(ws)}


def check_saving(model: Model, name: str, output: AnyPath | None, overwrite: bool) -> None:
    """Raise if the vector could not be saved, so that no time is spent on learning it."""
    if not 0 < len(name) <= 60 or not name.isprintable() or "=" in name or name != name.strip():
        raise PollenError(f"vector {name!r}: a name has 1 to 60 characters, and no =")
    if name in TRAITS:
        raise PollenError(f"{name} is a vector of every model; choose another name")
    if name in read_vectors(model) and not overwrite:
        raise PollenError(f"{model.folder}: has a vector {name}; rename it, or add --overwrite")
    if Path(output or model.folder).resolve() == BUNDLED.resolve():
        raise PollenError("the bundled model stays as it is; name a folder for a copy with -o")
    if _is_copy(model, output) and any(Path(output or "").glob("[!.]*")):
        raise PollenError(f"{output}: is not empty; to add to a model, name it with --model")


def save_vector(
    model: Model, name: str, vector: Latent, output: AnyPath | None, overwrite: bool
) -> Path:
    """Store a vector in the model's folder, or in a copy at `output`, and return that folder."""
    check_saving(model, name, output, overwrite)
    if vector.model.card.id != model.card.id:
        raise PollenError(f"vector {name}: belongs to another model")
    path = weights_path(model.folder, _FILE)
    arrays = read_arrays(path) if path.exists() else {}
    arrays[f"{model.card.id}.w.{name}"] = vector.w
    arrays[f"{model.card.id}.log_zoom.{name}"] = np.array(vector.log_zoom)
    if output is None or not _is_copy(model, output):
        with new_files([path], overwrite=True) as (draft,):
            save_arrays(arrays, draft)
        return model.folder
    with new_folder(output, overwrite=False) as folder:
        for part in (*model.folder.glob("*.json"), *model.folder.glob("*.safetensors")):
            shutil.copyfile(part, folder / part.name)
        save_arrays(arrays, weights_path(folder, _FILE))
    return Path(output)


def _is_copy(model: Model, output: AnyPath | None) -> bool:
    return output is not None and Path(output).resolve() != model.folder.resolve()

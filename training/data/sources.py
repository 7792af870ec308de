"""List the grains in a SOURCE, which may be a stylegan2-ada-pytorch dataset."""

import json
from pathlib import Path

from palynology.core.errors import OnError, PollenError, raise_error, successes
from palynology.io.collection import Specimen, list_specimens
from palynology.io.files import find_images

_INDEX = "dataset.json"


def specimens_in(source: Path, skip: OnError = raise_error) -> list[Specimen]:
    """List specimens. If ``dataset.json`` has labels, its class numbers replace folder names."""
    index = source / _INDEX
    try:
        content = json.loads(index.read_bytes()) if index.is_file() else None
        if not isinstance(content, dict) or "labels" not in content:
            return list_specimens(source, skip)
        paths = find_images(source)
        if content["labels"] is None:
            return [Specimen(path) for path in paths]
        labels = {source / name.replace("\\", "/"): label for name, label in content["labels"]}
    except (ValueError, TypeError, AttributeError) as error:
        raise PollenError(f"{index}: cannot read these labels ({error})") from None
    found = (
        Specimen(path, str(labels[path]))
        if isinstance(labels.get(path), int | str)
        else PollenError(f"{path}: has no class number in {_INDEX}")
        for path in paths
    )
    return list(successes(found, skip))

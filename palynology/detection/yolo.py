"""Ultralytics' networks, imported so that it stays offline and leaves the user's settings alone.

Its trainer and predictor are not used: they are what send analytics and fetch fonts.
"""

import atexit
import os
import re
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import platformdirs
import torch  # First, or Ultralytics limits it to one thread.
import yaml
from PIL import Image

from palynology.core.errors import PollenError

_home = tempfile.mkdtemp(prefix="pollen-studio-")
atexit.register(shutil.rmtree, _home, ignore_errors=True)
_private = {
    "YOLO_CONFIG_DIR": _home,
    "YOLO_OFFLINE": "true",
    "YOLO_AUTOINSTALL": "false",
    "YOLO_VERBOSE": "false",
}

_environment, _open = dict(os.environ), Image.open
os.environ.update(_private)
try:
    from ultralytics.cfg import get_cfg
    from ultralytics.nn.tasks import DetectionModel, torch_safe_load
    from ultralytics.utils import ROOT
    from ultralytics.utils.loss import v8DetectionLoss
finally:
    for _name in set(os.environ) - set(_environment):
        del os.environ[_name]
    os.environ.update(_environment)
    Image.open = _open  # Undo Ultralytics' wrapper, which installs a package when a file is bad.

_LAYOUT = re.compile(r"yolo(v5|v8|11|12)([tnsmlx])")
_TINY = [0.5, 0.25, 512]  # Size n, with its two deepest stages of one width.
_RELEASE = "https://github.com/ultralytics/assets/releases/download/v8.3.0"


def check_layout(name: str) -> tuple[str, str]:
    """Return a layout's family and size. Only stock ones pass, as Ultralytics evals their YAML."""
    if not (match := _LAYOUT.fullmatch(name)):
        choices = "yolo12, yolo11, yolov8 or yolov5, plus t, n, s, m, l or x"
        raise PollenError(f"no detector {name!r}: use {choices}")
    return match[1], match[2]


def build(layout: str) -> DetectionModel:
    """Build a single-class detector with random weights."""
    family, size = check_layout(layout)
    stock = yaml.safe_load((ROOT / "cfg" / "models" / family / f"yolo{family}.yaml").read_bytes())
    scales = {size: stock["scales"].get(size, _TINY)}
    return DetectionModel(dict(stock, nc=1, scale=size, scales=scales), verbose=False)


def loss_of(network: DetectionModel) -> v8DetectionLoss:
    vars(network)["args"] = get_cfg()  # Where the loss looks for the weights of its terms.
    return v8DetectionLoss(network)


def pretrained(file: Path) -> tuple[str, dict[str, torch.Tensor]]:
    """Return the layout and weights in a file like ``yolo12n.pt``; download a bare name once."""
    layout = file.stem.removesuffix("u")
    family, size = check_layout(layout)
    if not file.exists() and file.name == str(file) and size != "t":
        name = f"{layout}{'u' * (family == 'v5')}.pt"
        file = platformdirs.user_cache_path("pollen-studio", ensure_exists=True) / name
        try:
            if not file.exists():
                torch.hub.download_url_to_file(f"{_RELEASE}/{name}", str(file), progress=False)
        except OSError as error:
            raise PollenError(f"cannot download {name} from {_RELEASE} ({error})") from None
    if not file.is_file():
        raise PollenError(f"{file}: no such file")
    # Ultralytics rewrites some paths and downloads what it then misses. A plain name is safe.
    shutil.copyfile(file, Path(_home, "start.pt"))
    try:
        with chdir(_home):
            stored, _ = torch_safe_load("start.pt", safe_only=True)  # Runs no code from the file.
        return layout, (stored.get("ema") or stored["model"]).float().state_dict()
    except Exception:  # Unpickling fails with every kind of exception.
        raise PollenError(f"{file}: not the weights of an Ultralytics detector") from None

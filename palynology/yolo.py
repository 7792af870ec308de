"""Ultralytics, imported so that it stays offline and leaves the user's own settings alone."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import torch  # noqa: F401 (first, or Ultralytics limits it to one thread)
from PIL import Image

_home = tempfile.mkdtemp(prefix="pollen-studio-")
atexit.register(shutil.rmtree, _home, ignore_errors=True)
_private = {
    "YOLO_CONFIG_DIR": _home,
    "YOLO_OFFLINE": "true",
    "YOLO_AUTOINSTALL": "false",
    "YOLO_VERBOSE": "false",
}

# On import it also wraps Image.open in a function that installs a package when a file is bad.
with mock.patch.dict(os.environ, _private), mock.patch.object(Image, "open", Image.open):
    from ultralytics.models.yolo.detect import DetectionTrainer
    from ultralytics.nn.tasks import DetectionModel
    from ultralytics.utils import ROOT, SETTINGS, USER_CONFIG_DIR
    from ultralytics.utils.metrics import compute_ap
    from ultralytics.utils.nms import non_max_suppression

__all__ = [
    "ROOT",
    "DetectionModel",
    "DetectionTrainer",
    "compute_ap",
    "non_max_suppression",
    "silence",
]


def silence() -> None:
    """Turn off analytics and every logging service, and forestall a font download."""
    SETTINGS.update({name: False for name, value in SETTINGS.items() if value is True})
    (Path(USER_CONFIG_DIR) / "Arial.ttf").touch()

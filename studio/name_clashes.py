"""A clear error when a user's own ``vectors.py`` or ``training/`` hides one of our packages.

That can happen only in a checkout or an editable install: a wheel holds them inside ``studio``.
"""

import os
from importlib.util import find_spec

_PACKAGES = ("palynology", "training", "projector", "vectors")


def check_not_hidden() -> None:
    here = os.path.dirname(os.path.realpath(__file__))
    for name in () if os.path.isdir(os.path.join(here, "_palynology")) else _PACKAGES:
        ours, spec = os.path.join(os.path.dirname(here), name, "__init__.py"), find_spec(name)
        if spec and os.path.realpath(spec.origin or name) != ours:
            raise ImportError(
                f"{spec.origin or name} hides Pollen Studio's package {name!r}; rename it, "
                "or install Pollen Studio without -e"
            )

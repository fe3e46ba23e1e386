"""Learn a robot controller by trial and error."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bpe_ros.app.api import learn
    from bpe_ros.core.errors import BpeError
    from bpe_ros.identification.predictive_model import load_model
    from bpe_ros.library.motion_library import load_library
    from bpe_ros.optimizers.bpe import BPE
    from bpe_ros.optimizers.ephe import EPHE
    from bpe_ros.optimizers.gmds import GMDS
    from bpe_ros.optimizers.surrogate import Surrogate
    from bpe_ros.storage.controller_file import load_controller
    from bpe_ros.tasks.user_task import Task

__all__ = [
    "BPE",
    "EPHE",
    "GMDS",
    "BpeError",
    "Surrogate",
    "Task",
    "learn",
    "load_controller",
    "load_library",
    "load_model",
]

_MODULES_BY_NAME = {
    "BPE": "bpe_ros.optimizers.bpe",
    "EPHE": "bpe_ros.optimizers.ephe",
    "GMDS": "bpe_ros.optimizers.gmds",
    "BpeError": "bpe_ros.core.errors",
    "Surrogate": "bpe_ros.optimizers.surrogate",
    "Task": "bpe_ros.tasks.user_task",
    "learn": "bpe_ros.app.api",
    "load_controller": "bpe_ros.storage.controller_file",
    "load_library": "bpe_ros.library.motion_library",
    "load_model": "bpe_ros.identification.predictive_model",
}


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that a program loads only the modules that it needs."""
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES_BY_NAME[name]), name)


def __dir__() -> list[str]:
    """Include the public names that have not been imported yet."""
    return sorted({*globals(), *__all__})

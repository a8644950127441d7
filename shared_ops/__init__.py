"""The core that both mammography bundles share. Research software, not a medical device."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shared_ops.api import evaluate, load_model, predict, train
    from shared_ops.errors import UnusableImage, UserError
    from shared_ops.reading import read_mammogram

__version__ = "0.1.0"
__all__ = [
    "UnusableImage",
    "UserError",
    "evaluate",
    "load_model",
    "predict",
    "read_mammogram",
    "train",
]

_HOMES = {
    "UnusableImage": "errors",
    "UserError": "errors",
    "read_mammogram": "reading",
    **dict.fromkeys(("evaluate", "load_model", "predict", "train"), "api"),
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `mammo --help` waits for neither pydicom nor torch.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

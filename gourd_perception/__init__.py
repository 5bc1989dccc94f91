"""RGB-D frames in, measured pick targets out.

Names load on first use, so a planner can import `gourd_perception.msg` without our dependencies.
"""

from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gourd_perception.errors import GourdError
    from gourd_perception.frame import Depth, Intrinsics, RgbdFrame
    from gourd_perception.pipeline import Pipeline
    from gourd_perception.sources import open_source

# The generated messages may be in a colcon install space, apart from this source.
__path__ = extend_path(__path__, __name__)
__all__ = ["Depth", "GourdError", "Intrinsics", "Pipeline", "RgbdFrame", "open_source"]

_MODULE_OF = {
    "Depth": "frame",
    "GourdError": "errors",
    "Intrinsics": "frame",
    "Pipeline": "pipeline",
    "RgbdFrame": "frame",
    "open_source": "sources",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)

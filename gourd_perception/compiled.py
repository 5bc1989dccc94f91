"""Compiles inner loops with numba, once per installation."""

import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast
from zlib import crc32

import numba

Function = TypeVar("Function", bound=Callable[..., Any])
_BARE: dict[str, Any] = {"_nrt": False, "fastmath": True, "error_model": "numpy"}


def compiled(function: Function) -> Function:
    """It releases the GIL for the ROS callbacks. It may use its own folder's code, and vectors.py."""
    return _cached(function, error_model="numpy")


def kernel(function: Function) -> Function:
    """`compiled`, for a loop that makes no arrays. It skips their reference counts, and may reorder sums."""
    return _cached(function, **_BARE)


def inlined(function: Function) -> Function:
    """A part of a `kernel`."""
    return cast(Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_BARE)(function))


def _cached(function: Function, **options: Any) -> Function:
    """numba notices a change only in a function's own file, so each state of a folder has its own cache."""
    folder, chosen = Path(inspect.getfile(function)).parent, numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(Path(chosen or folder / "__pycache__") / _digest(folder))
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, no_cfunc_wrapper=True, **options)(function))
    finally:
        numba.config.CACHE_DIR = chosen


@cache
def _digest(folder: Path) -> str:
    files = [*sorted(folder.glob("*.py")), Path(__file__).with_name("vectors.py")]
    return f"{crc32(b''.join(file.read_bytes() for file in files)):08x}"

"""Runs the same kernels on the CPU or on a CUDA GPU."""

from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np
from numba.extending import overload

from gourd_perception.arrays import Array
from gourd_perception.errors import GourdError
from gourd_perception.simulate.raster import raise_to

Kernel = Callable[..., None]
BLOCKS, THREADS = 2048, 128


class Cpu:
    def put(self, array: Array) -> Any:
        return array

    def get(self, array: Any) -> Array:
        return np.asarray(array)

    def run(self, kernel: Kernel, *arguments: Any) -> None:
        kernel(0, 1, *arguments)


class Cuda(Cpu):
    def __init__(self) -> None:
        from numba import cuda

        # The CUDA target that comes with numba itself cannot compile the kernels.
        if not (find_spec("numba_cuda") and cuda.is_available()):
            raise GourdError("--device cuda needs a GPU and numba-cuda; install it, or use --device cpu")
        self._cuda = cuda

    def put(self, array: Array) -> Any:
        return self._cuda.to_device(array)

    def get(self, array: Any) -> Array:
        return np.asarray(array.copy_to_host())

    def run(self, kernel: Kernel, *arguments: Any) -> None:
        _launcher(kernel)[BLOCKS, THREADS](arguments)


@cache
def device_named(name: str) -> Cpu:
    if name not in ("cpu", "cuda"):
        raise GourdError(f"unknown device '{name}'; expected cpu or cuda")
    return Cuda() if name == "cuda" else Cpu()


def on_each_thread(kernel: Kernel) -> Kernel:
    """The function that a CUDA thread runs."""
    from numba import cuda

    _make_stores_atomic()

    def thread(arguments: Any) -> None:
        kernel(cuda.grid(1), cuda.gridsize(1), *arguments)

    return thread


@cache
def _launcher(kernel: Kernel) -> Any:
    from numba import cuda

    return cuda.jit(on_each_thread(kernel))


@cache
def _make_stores_atomic() -> None:
    from numba import cuda

    def atomic(keys: Array, y: int, x: int, key: int) -> None:
        cuda.atomic.max(keys, (y, x), key)

    overload(raise_to, target="cuda", strict=False)(lambda keys, y, x, key: atomic)

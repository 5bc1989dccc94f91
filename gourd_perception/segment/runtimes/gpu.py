"""TensorRT and the CUDA runtime, loaded on first use, with CUDA's error codes raised."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

from gourd_perception.errors import GourdError


@dataclass(frozen=True)
class Gpu:
    trt: Any
    cudart: Any

    @classmethod
    def open(cls) -> "Gpu":
        try:
            gpu = cls(import_module("tensorrt"), import_module("cuda.bindings.runtime"))
        except ImportError as error:
            raise GourdError(f"tensorrt and cuda-python are needed ({error})") from error
        if int(gpu.trt.__version__.split(".")[0]) < 10:
            raise GourdError(f"TensorRT 10 or newer is needed, not {gpu.trt.__version__}")
        gpu.call("cudaGetDeviceCount")
        return gpu

    def call(self, function: str, *arguments: Any) -> Any:
        try:
            status, *results = getattr(self.cudart, function)(*arguments)
        except RuntimeError as error:  # the driver's library is missing
            raise GourdError(f"{function} failed: {error}") from error
        if status != self.cudart.cudaError_t.cudaSuccess:
            raise GourdError(f"{function} failed: {status.name}")
        return results[0] if results else None

    @property
    def identity(self) -> str:
        """All that an engine is tied to, apart from its network."""
        device = self.call("cudaGetDeviceProperties", 0)
        return f"TensorRT {self.trt.__version__} on {device.name.decode()} (sm_{device.major}{device.minor})"

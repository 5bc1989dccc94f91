"""This process's place among those that torchrun started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import distributed

from gourd_perception.errors import GourdError

PATIENCE = timedelta(hours=2)  # the others wait while the first validates or fills the image store


@dataclass(frozen=True)
class World:
    device: torch.device
    rank: int = 0
    size: int = 1
    local_rank: int = 0
    machine: int = 0
    _control: Any = None  # a CPU group, so that agreeing on the time does not stall the GPUs

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def from_leader(self, value: Any) -> Any:
        """Also a barrier."""
        values = [value]
        if self.size > 1:
            distributed.broadcast_object_list(values, group=self._control)
        return values[0]

    def wait_for_all(self) -> None:
        if self.size > 1:
            distributed.barrier(self._control)


def has_bf16(device: torch.device) -> bool:
    """In hardware, where it halves a step's time. Emulated, it is slower than FP32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return torch.cpu._is_avx512_bf16_supported()


@contextmanager
def join_world(device_name: str) -> Iterator[World]:
    local_rank, size = int(os.environ.get("LOCAL_RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    if device_name not in ("auto", "cpu", "cuda"):
        raise GourdError(f"the device must be auto, cpu or cuda, not '{device_name}'")
    if device_name == "cuda" and not torch.cuda.is_available():
        raise GourdError("this torch finds no CUDA device")
    on_gpu = device_name != "cpu" and torch.cuda.is_available()
    device = torch.device("cuda", local_rank) if on_gpu else torch.device("cpu")
    if on_gpu:
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
    if size == 1:
        yield World(device)
        return
    distributed.init_process_group("nccl" if on_gpu else "gloo", timeout=PATIENCE)
    try:
        control = distributed.new_group(backend="gloo", timeout=PATIENCE)
        yield World(
            device, distributed.get_rank(), size, local_rank, int(os.environ.get("GROUP_RANK", 0)), control
        )
    finally:
        distributed.destroy_process_group()

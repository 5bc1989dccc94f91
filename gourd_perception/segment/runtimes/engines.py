"""Builds TensorRT engines in the background, and keeps them on disk."""

import hashlib
import logging
import os
from functools import cache
from pathlib import Path
from threading import Thread
from time import monotonic
from typing import Any

from gourd_perception.errors import GourdError
from gourd_perception.saving import replacing
from gourd_perception.segment.prepare import Network

log = logging.getLogger(__name__)
DIGEST_BYTES = 32


@cache
def trt_logger(trt: Any) -> Any:
    """TensorRT keeps the first logger that it is given for the life of the process."""
    return trt.Logger(trt.Logger.ERROR)


class CachedEngine:
    """The file for one network on one GPU. The network's bytes hold its weights, shape and precision."""

    def __init__(self, network: Network, gpu_identity: str) -> None:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gourd_perception"
        key = hashlib.sha256(network.fp16 + gpu_identity.encode()).hexdigest()[:20]
        _, height, width, _ = network.input_shape
        self.path = folder / "engines" / f"{width}x{height}-fp16-{key}.engine"

    def read(self) -> bytes | None:
        """None if the file is missing or damaged. TensorRT can crash on a damaged engine."""
        if not self.path.is_file():
            return None
        content = self.path.read_bytes()
        if hashlib.sha256(plan := content[:-DIGEST_BYTES]).digest() == content[-DIGEST_BYTES:]:
            return plan
        log.warning("the cached engine %s is damaged", self.path)
        return None

    def write(self, plan: bytes) -> None:
        with replacing(self.path) as file:
            file.write(plan + hashlib.sha256(plan).digest())


class EngineBuild:
    """One build on its own thread."""

    def __init__(self, trt: Any, network: Network, cached: CachedEngine) -> None:
        self._trt = trt
        self._started = monotonic()
        self._phases: dict[str, tuple[int, int]] = {}
        self._cancelled = False
        self._outcome: bytes | Exception = GourdError("the engine build has not finished")
        self._thread = Thread(target=self._run, args=(network, cached), name="engine build", daemon=True)
        self._thread.start()

    @property
    def progress(self) -> str:
        steps = "".join(
            f", {phase} {step}/{total}" for phase, (step, total) in list(self._phases.items())[:2]
        )
        return f"building the TensorRT engine, {monotonic() - self._started:.0f} s so far{steps}"

    def finished(self, wait_s: float = 0.0) -> bool:
        self._thread.join(wait_s)
        return not self._thread.is_alive()

    def result(self) -> bytes:
        if isinstance(self._outcome, Exception):
            raise GourdError(f"TensorRT could not build the engine: {self._outcome}") from self._outcome
        return self._outcome

    def cancel(self) -> None:
        self._cancelled = True
        self._thread.join()

    def _run(self, network: Network, cached: CachedEngine) -> None:
        try:
            self._outcome = plan = self._build(network.fp16)
        except Exception as error:  # handed to the thread that asks for the result
            self._outcome = error
            return
        try:
            cached.write(plan)
        except OSError as error:
            log.warning("the engine works, but was not cached: %s", error)

    def _build(self, onnx_graph: bytes) -> bytes:
        trt = self._trt
        builder = trt.Builder(trt_logger(trt))
        definition = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = trt.OnnxParser(definition, trt_logger(trt))
        if not parser.parse(onnx_graph):
            raise GourdError(str(parser.get_error(0)))
        config = builder.create_builder_config()
        monitor = self._monitor()  # named, so that it outlives the build
        config.progress_monitor = monitor
        plan = builder.build_serialized_network(definition, config)
        if plan is None:
            raise GourdError("cancelled" if self._cancelled else "its log gives the cause")
        return bytes(plan)

    def _monitor(self) -> Any:
        phases, build, base = self._phases, self, self._trt.IProgressMonitor

        class Monitor(base):  # type: ignore[misc,valid-type]
            def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
                phases[phase_name] = (0, num_steps)

            def step_complete(self, phase_name: str, step: int) -> bool:
                if phase_name in phases:
                    phases[phase_name] = (step + 1, phases[phase_name][1])
                return not build._cancelled

            def phase_finish(self, phase_name: str) -> None:
                phases.pop(phase_name, None)

        return Monitor()

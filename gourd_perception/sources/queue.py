"""Holds captures until their transforms have come, and only then spends time on decoding them."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from threading import Condition
from time import monotonic

from gourd_perception.errors import GourdError
from gourd_perception.frame import Placement, RgbdFrame
from gourd_perception.sources.transforms import TransformBuffer

TRANSFORM_POLL_S = 0.002


@dataclass(frozen=True)
class Capture:
    """A colour and depth pair, not yet decoded."""

    stamp_ns: int
    frame_id: str
    decode: Callable[[], RgbdFrame]
    calibrated: Callable[[], bool] = lambda: True


class CaptureQueue:
    """A capture is due once all that it needs is known, or once it has waited `wait_s` in vain."""

    def __init__(
        self, transforms: TransformBuffer, target_frame: str, wait_s: float, workspace_frame: str = ""
    ) -> None:
        self._transforms, self._wait_s = transforms, wait_s
        self._target_frame, self._workspace_frame = target_frame, workspace_frame
        self._waiting: deque[tuple[float, Capture]] = deque()
        self.decoded = 0

    def decode(self, capture: Capture) -> RgbdFrame:
        frame = replace(
            capture.decode(),
            stamp_ns=capture.stamp_ns,
            frame_id=capture.frame_id,
            name=self.decoded,
            placement=self._place(capture, self._target_frame),
            workspace=self._place(capture, self._workspace_frame),
        )
        self.decoded += 1
        return frame

    def _due(self, arrived_s: float, capture: Capture, now_s: float) -> bool:
        if now_s - arrived_s >= self._wait_s:
            return True
        places = (self._place(capture, frame_id) for frame_id in (self._target_frame, self._workspace_frame))
        return capture.calibrated() and all(place is None or place.pose is not None for place in places)

    def _place(self, capture: Capture, frame_id: str) -> Placement | None:
        if not frame_id:
            return None
        try:
            return Placement(frame_id, self._transforms.lookup(frame_id, capture.frame_id, capture.stamp_ns))
        except GourdError as error:
            return Placement(frame_id, None, str(error))


class LosslessQueue(CaptureQueue):
    """Every capture, in order, on a recording's own clock."""

    def put(self, capture: Capture, now_s: float) -> None:
        self._waiting.append((now_s, capture))

    def take(self, now_s: float) -> Capture | None:
        return self._waiting.popleft()[1] if self._waiting and self._due(*self._waiting[0], now_s) else None


class NewestWinsQueue(CaptureQueue):
    """Live input: one thread puts, another takes, and nothing piles up between them."""

    def __init__(
        self, transforms: TransformBuffer, target_frame: str, wait_s: float, workspace_frame: str = ""
    ) -> None:
        super().__init__(transforms, target_frame, wait_s, workspace_frame)
        self.skipped = 0
        self._changed = Condition()

    def put(self, capture: Capture) -> None:
        with self._changed:
            if self._waiting and capture.stamp_ns < self._waiting[-1][1].stamp_ns:
                self._waiting.clear()
            self._waiting.append((monotonic(), capture))
            self._skip_to_newest_due()
            self._changed.notify()

    def take(self, timeout_s: float) -> Capture | None:
        deadline = monotonic() + timeout_s
        with self._changed:
            while not self._skip_to_newest_due():
                if (left_s := deadline - monotonic()) <= 0:
                    return None
                self._changed.wait(min(left_s, TRANSFORM_POLL_S) if self._waiting else left_s)
            return self._waiting.popleft()[1]

    def _skip_to_newest_due(self) -> bool:
        now_s = monotonic()
        for index in reversed(range(len(self._waiting))):
            if self._due(*self._waiting[index], now_s):
                for _ in range(index):
                    self._waiting.popleft()
                self.skipped += index
                return True
        return False

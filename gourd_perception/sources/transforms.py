"""A transform tree with a short history, for live topics and bags alike."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from threading import RLock
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from gourd_perception.arrays import Array, unit
from gourd_perception.errors import GourdError
from gourd_perception.frame import NANOSECONDS
from gourd_perception.sources.messages import frame_of, stamp_of

HISTORY_NS = 10 * NANOSECONDS
REWIND_NS = NANOSECONDS // 2  # further back than this is a new run, not a late message


@dataclass(frozen=True, eq=False)
class Transform:
    """The child's pose in its parent."""

    parent: str
    child: str
    stamp_ns: int
    translation: Array
    quaternion: Array  # x, y, z, w
    static: bool = False

    @classmethod
    def from_pose(
        cls, parent: str, child: str, stamp_ns: int, pose: Array, static: bool = False
    ) -> "Transform":
        return cls(parent, child, stamp_ns, pose[:3, 3], Rotation.from_matrix(pose[:3, :3]).as_quat(), static)

    @property
    def matrix(self) -> Array:
        pose = np.eye(4)
        pose[:3, :3], pose[:3, 3] = Rotation.from_quat(self.quaternion).as_matrix(), self.translation
        return pose


class TransformBuffer:
    """Interpolates, and never extrapolates. Safe to fill on one thread and read on another."""

    def __init__(self) -> None:
        self._history: dict[str, list[Transform]] = {}
        self._lock = RLock()
        self._listener: Callable[[Transform], None] | None = None

    def listen(self, listener: Callable[[Transform], None] | None) -> None:
        """Tell `listener` of every transform that is held or comes later."""
        with self._lock:
            self._listener = listener
            for history in self._history.values() if listener else ():
                for transform in history:
                    self._tell(transform)

    def add_message(self, message: Any, static: bool) -> None:
        """Add a TFMessage."""
        for entry in message.transforms:
            t, q = entry.transform.translation, entry.transform.rotation
            numbers = np.array([t.x, t.y, t.z, q.x, q.y, q.z, q.w])
            # Like tf2, ignore what is not a rotation.
            if np.isfinite(numbers).all() and abs(numbers[3:] @ numbers[3:] - 1) < 0.01:
                child = entry.child_frame_id.lstrip("/")
                self.add(Transform(frame_of(entry), child, stamp_of(entry), numbers[:3], numbers[3:], static))

    def add(self, transform: Transform) -> None:
        with self._lock:
            history = self._history.setdefault(transform.child, [])
            if history and (
                transform.static
                or history[-1].static
                or history[-1].parent != transform.parent
                or history[-1].stamp_ns > transform.stamp_ns + REWIND_NS
            ):
                history.clear()
            index = _index_at(history, transform.stamp_ns)
            repeated = index < len(history) and history[index].stamp_ns == transform.stamp_ns
            history[index : index + repeated] = [transform]
            del history[: _index_at(history, history[-1].stamp_ns - HISTORY_NS)]
            self._tell(transform)

    def rewind(self, stamp_ns: int) -> None:
        """Time has jumped back to `stamp_ns`: forget what moved in the run before."""
        with self._lock:
            self._history = {
                child: history
                for child, history in self._history.items()
                if history[-1].static or history[-1].stamp_ns <= stamp_ns + REWIND_NS
            }

    def lookup(self, target: str, source: str, stamp_ns: int) -> Array:
        """The 4x4 pose of `source` in `target` at that very time."""
        with self._lock:
            from_source, from_target = self._ancestry(source), self._ancestry(target)
            failure = f"no transform from '{source}' to '{target}'"
            common = next((frame for frame in from_source if frame in from_target), None)
            if common is None:
                known = sorted({*self._history, *(history[0].parent for history in self._history.values())})
                raise GourdError(f"{failure}; the known frames are: {', '.join(known[:20]) or 'none'}")
            poses = []
            for chain in (from_target, from_source):
                pose = np.eye(4)
                for child in chain[: chain.index(common)]:
                    pose = _pose_at(self._history[child], stamp_ns, failure) @ pose
                poses.append(pose)
        return np.linalg.inv(poses[0]) @ poses[1]

    def _ancestry(self, frame: str) -> list[str]:
        chain = [frame]
        while chain[-1] in self._history and (parent := self._history[chain[-1]][0].parent) not in chain:
            chain.append(parent)
        return chain

    def _tell(self, transform: Transform) -> None:
        if self._listener:
            self._listener(transform)


def _index_at(history: list[Transform], stamp_ns: int) -> int:
    return bisect_left(history, stamp_ns, key=lambda transform: transform.stamp_ns)


def _pose_at(history: list[Transform], stamp_ns: int, failure: str) -> Array:
    first, last = history[0], history[-1]
    if not last.static and not first.stamp_ns <= stamp_ns <= last.stamp_ns:
        raise GourdError(
            f"{failure} at {stamp_ns / NANOSECONDS:.3f} s: '{last.parent}' to '{last.child}' is known "
            f"from {first.stamp_ns / NANOSECONDS:.3f} to {last.stamp_ns / NANOSECONDS:.3f} s"
        )
    index = 0 if last.static else _index_at(history, stamp_ns)
    after = history[index]
    if index == 0 or after.stamp_ns == stamp_ns:
        return after.matrix
    before = history[index - 1]
    share = (stamp_ns - before.stamp_ns) / (after.stamp_ns - before.stamp_ns)
    return replace(
        after,
        translation=before.translation + share * (after.translation - before.translation),
        quaternion=_slerp(unit(before.quaternion), unit(after.quaternion), share),
    ).matrix


def _slerp(start: Array, end: Array, share: float) -> Array:
    cosine = float(start @ end)
    turns = np.arccos(min(abs(cosine), 1.0)) / np.pi
    start_weight, end_weight = (part * np.sinc(part * turns) for part in (1 - share, share))
    return start_weight * start + np.copysign(end_weight, cosine) * end

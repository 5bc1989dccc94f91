"""Makes a survey from a bag's frames and transforms."""

import logging
from collections.abc import Callable
from contextlib import closing

import numpy as np

from gourd_perception.arrays import Array
from gourd_perception.doctor.survey import PATH_STEP_NS, Motion, Mount, Survey, visible_tips
from gourd_perception.errors import GourdError
from gourd_perception.frame import NANOSECONDS
from gourd_perception.pipeline import Pipeline
from gourd_perception.settings import Settings
from gourd_perception.sources import frames_of
from gourd_perception.sources.transforms import HISTORY_NS, Transform, TransformBuffer

log = logging.getLogger(__name__)
VIEW_PERIOD_NS = 140_000_000  # frames that lie closer repeat each other's errors
MARGIN_NS = 2 * NANOSECONDS  # of motion before and after the frames, in case their stamps are wrong
VEHICLE_FRAMES = ("base_link", "base_footprint")


def survey_bag(settings: Settings, show: Callable[[str], None]) -> Survey:
    settings = settings.without_map().model_copy(update={"workspace_frame": ""})
    transforms = TransformBuffer()
    surveyor = Surveyor(transforms, settings.target_frame)
    with (
        closing(frames_of(settings, transforms)) as frames,
        closing(Pipeline.from_settings(settings)) as pipeline,
    ):
        due_ns = None
        for frame in frames:
            if due_ns is not None and frame.stamp_ns < due_ns - VIEW_PERIOD_NS:
                log.warning("time goes backwards at frame %s, so the rest is left out", frame.name)
                break
            if due_ns is None or frame.stamp_ns >= due_ns:
                show(f"measuring frame {frame.name}")
                found = () if frame.placement_or_own.pose is None else pipeline.find(frame)
                surveyor.add(frame.stamp_ns, frame.frame_id, visible_tips(shape for _, shape in found))
                due_ns = frame.stamp_ns + VIEW_PERIOD_NS
    return surveyor.finish()


class Surveyor:
    """Copies the motion out of `transforms` while views are added, because the buffer soon forgets it."""

    def __init__(self, transforms: TransformBuffer, target_frame: str) -> None:
        self._transforms, self._target_frame, self._camera_frame = transforms, target_frame, ""
        self._views: list[tuple[int, Array]] = []
        self._poses: list[tuple[int, Array, Array]] = []  # a stamp, the camera and the vehicle
        self._next_ns = 0
        self._links: dict[str, Transform] = {}
        self._joints: set[str] = set()
        transforms.listen(self._note)

    def add(self, stamp_ns: int, camera_frame: str, tips_m: Array) -> None:
        self._camera_frame = camera_frame
        self._next_ns = max(self._next_ns, stamp_ns - (HISTORY_NS if self._views else MARGIN_NS))
        self._views.append((stamp_ns, tips_m))
        self._sample_until(stamp_ns - MARGIN_NS)

    def finish(self) -> Survey:
        self._require_still_target()
        start_ns, end_ns = self._views[0][0], self._views[-1][0]
        self._sample_until(end_ns + MARGIN_NS)
        if len(self._poses) < 2:
            self._transforms.lookup(self._target_frame, self._camera_frame, end_ns)  # raises the cause
            raise GourdError(f"the bag holds only one pose of the camera in '{self._target_frame}'")
        stamps_ns, cameras, vehicles = map(np.array, zip(*self._poses, strict=True))
        mount = self._mount()
        motion = Motion(
            (stamps_ns - start_ns) / NANOSECONDS, cameras @ np.linalg.inv(mount.camera), vehicles[:, :3, 3]
        )
        times_s = [(stamp_ns - start_ns) / NANOSECONDS for stamp_ns, tips in self._views for _ in tips]
        return Survey(np.array(times_s), np.concatenate([tips for _, tips in self._views]), motion, mount)

    def _note(self, link: Transform) -> None:
        """Some robots repeat a fixed link on /tf, so a joint is told by its moving."""
        first = self._links.setdefault(link.child, link)
        if link.static:
            self._links[link.child] = link
        elif link.child not in self._joints and not np.allclose(first.matrix, link.matrix):
            self._joints.add(link.child)

    def _require_still_target(self) -> None:
        """On a wrist, the fit would take the vehicle's motion for a wrong mount."""
        for frame in reversed(self._chain(self._target_frame)):
            if frame.endswith(VEHICLE_FRAMES) and frame in self._joints:
                raise GourdError(
                    f"'{self._target_frame}' moves with the vehicle; "
                    f"pass --target-frame {self._links[frame].parent}"
                )

    def _chain(self, frame: str) -> list[str]:
        """From it up to the root."""
        chain = [frame]
        while (link := self._links.get(chain[-1])) and link.parent not in chain:
            chain.append(link.parent)
        return chain

    def _sample_until(self, end_ns: int) -> None:
        vehicles = (
            frame for frame in reversed(self._chain(self._camera_frame)) if frame.endswith(VEHICLE_FRAMES)
        )
        frames = (self._camera_frame, next(vehicles, self._camera_frame))
        while self._next_ns <= end_ns:
            stamp_ns, self._next_ns = self._next_ns, self._next_ns + PATH_STEP_NS
            try:
                camera, vehicle = (
                    self._transforms.lookup(self._target_frame, each, stamp_ns) for each in frames
                )
            except GourdError:
                continue
            self._poses.append((stamp_ns, camera, vehicle))

    def _mount(self) -> Mount:
        """A camera's driver publishes the links below NAME_link, so the builder's is the one above that."""
        camera = np.eye(4)
        mount = Mount(self._camera_frame, self._camera_frame, None, camera)
        body = self._camera_frame.rpartition("_color")[0] + "_link"
        for child in self._chain(self._camera_frame)[:-1]:
            if child in self._joints:
                break
            link = self._links[child]
            camera = link.matrix @ camera
            if child in (self._camera_frame, body):
                mount = Mount(link.parent, child, link.matrix, camera)
        return mount

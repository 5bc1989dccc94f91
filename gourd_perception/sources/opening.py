"""Tells what a source is, and opens it."""

from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

from gourd_perception.errors import GourdError
from gourd_perception.frame import RgbdFrame
from gourd_perception.settings import Settings, load_settings
from gourd_perception.sources.bag import read_bag
from gourd_perception.sources.images import PHOTO_SUFFIXES
from gourd_perception.sources.stills import photos_in, read_stills
from gourd_perception.sources.storage.files import BAG_SUFFIXES, bag_files
from gourd_perception.sources.storage.reader import is_sdk_recording
from gourd_perception.sources.transforms import TransformBuffer
from gourd_perception.sources.video import VIDEO_SUFFIXES, read_video

Frames = Generator[RgbdFrame, None, None]


def open_source(source: str | Path, *, masks: bool = False, **settings: Any) -> Frames:
    """The frames of `realsense` or of a path.

    `masks` also reads a folder's `NAME_mask.png`. `settings` are named as the node's parameters,
    such as `target_frame` and `time_offset_s`.
    """
    return frames_of(load_settings(source=source, **settings), masks=masks)


def frames_of(
    settings: Settings, transforms: TransformBuffer | None = None, *, masks: bool = False
) -> Frames:
    """A source that does not exist is an error at once. `transforms` is filled from a bag."""
    if settings.source == "realsense":
        from gourd_perception.sources.realsense.camera import read_camera

        return _without_transforms(read_camera(settings), settings)

    path = Path(settings.source).expanduser()
    if not settings.source or not path.exists():
        raise GourdError(f"the source '{settings.source}' does not exist")
    if files := bag_files(path):
        if not is_sdk_recording(files[0]):
            return read_bag(path, settings, transforms or TransformBuffer())
        from gourd_perception.sources.realsense.playback import read_recording

        frames = (frame for file in files for frame in read_recording(file, settings.time_offset_s))
        return _without_transforms(frames, settings)
    if path.is_dir() or path.suffix.lower() in PHOTO_SUFFIXES:
        return _without_transforms(read_stills(photos_in(path), masks), settings)
    if path.suffix.lower() in VIDEO_SUFFIXES:
        return _without_transforms(read_video(path), settings)
    known = ", ".join((*BAG_SUFFIXES, *PHOTO_SUFFIXES, *VIDEO_SUFFIXES))
    raise GourdError(f"cannot tell what {path} is; expected a folder or one of {known}")


def _without_transforms(frames: Iterator[RgbdFrame], settings: Settings) -> Frames:
    for frame in frames:
        for name, wanted in (("target", settings.target_frame), ("workspace", settings.workspace_frame)):
            if wanted not in ("", frame.frame_id):
                raise GourdError(
                    f"{settings.source} has no transforms from '{frame.frame_id}' to '{wanted}'; "
                    f"leave the {name} frame empty"
                )
        yield frame

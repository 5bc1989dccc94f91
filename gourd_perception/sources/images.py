"""Decodes image files and compressed messages, and refuses a huge one before it fills the memory."""

from contextlib import suppress
from pathlib import Path
from struct import error as StructError
from struct import unpack_from

import cv2
import numpy as np

from gourd_perception.arrays import Array
from gourd_perception.errors import GourdError
from gourd_perception.limits import require_image_size, require_instance_count

PNG_SIGNATURE, JPEG_SIGNATURE = b"\x89PNG", b"\xff\xd8"
_JPEG_FRAME_MARKERS = (0xC0, 0xC1, 0xC2)
PHOTO_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")


def decode_image(data: memoryview, flags: int, what: str) -> Array:
    require_image_size(*_stated_size(data), what)
    with suppress(cv2.error):  # no bytes, or a size beyond OpenCV's own limit
        if (image := cv2.imdecode(np.frombuffer(data, np.uint8), flags)) is not None:
            require_image_size(image.shape[1], image.shape[0], what)
            return image
    raise GourdError(f"{what} is not a readable image")


def _stated_size(data: memoryview) -> tuple[int, int]:
    """Width and height from a PNG's or JPEG's header, which OpenCV cannot read alone. Otherwise zeros."""
    with suppress(StructError):
        if data[:4] == PNG_SIGNATURE:
            width, height = unpack_from(">II", data, 16)
            return width, height
        at = len(JPEG_SIGNATURE)
        while data[:2] == JPEG_SIGNATURE and unpack_from("B", data, at) == (0xFF,):
            marker, length = unpack_from(">xBH", data, at)
            if marker in _JPEG_FRAME_MARKERS:
                height, width = unpack_from(">HH", data, at + 5)
                return width, height
            at += 2 + length
    return 0, 0


def read_labels(path: Path) -> Array:
    ids = decode_file(path, cv2.IMREAD_UNCHANGED)
    if ids.ndim != 2:
        raise GourdError(f"{path} must be one grey channel: 0 background, 1..n fruit, 255 ignore")
    require_instance_count(len(np.unique(ids[ids > 0])), path)
    return ids


def read_photo(path: Path) -> Array:
    """RGB, turned upright as its EXIF tag says."""
    return cv2.cvtColor(decode_file(path, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)


def read_depth(path: Path) -> Array:
    values = decode_file(path, cv2.IMREAD_UNCHANGED)
    if values.dtype != np.uint16:
        raise GourdError(f"{path} must be a 16-bit depth image, not {values.dtype}")
    return values


def decode_file(path: Path, flags: int) -> Array:
    return decode_image(memoryview(path.read_bytes()), flags, str(path))

"""Photos, and folders of RGB-D stills."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from gourd_perception.errors import GourdError
from gourd_perception.frame import MILLIMETRE, NANOSECONDS, Depth, RgbdFrame
from gourd_perception.sources.calibration import read_calibration
from gourd_perception.sources.images import PHOTO_SUFFIXES, read_depth, read_labels, read_photo

STILL_PERIOD_NS = NANOSECONDS // 5  # stills have no capture time, but messages need one


def photos_in(path: Path) -> list[Path]:
    """The colour images of a folder, or the one image named."""
    if not path.is_dir():
        return [path]
    photos = [
        file
        for file in sorted(path.iterdir())
        if file.suffix.lower() in PHOTO_SUFFIXES
        and not file.name.startswith(".")
        and not file.stem.lower().endswith(("_depth", "_mask"))
    ]
    if not photos:
        raise GourdError(f"{path} holds no photos, stills or bag")
    return photos


def read_stills(photos: list[Path], masks: bool) -> Iterator[RgbdFrame]:
    folder = photos[0].parent
    neighbours = {file.name.lower(): file for file in folder.iterdir()}

    calibration = cache(
        lambda: read_calibration(neighbours.get("intrinsics.json", folder / "intrinsics.json"))
    )
    for index, photo in enumerate(photos):
        name = photo.stem[: -len("_color")] if photo.stem.lower().endswith("_color") else photo.stem
        depth_path, mask_path = (neighbours.get(f"{name}_{kind}.png".lower()) for kind in ("depth", "mask"))
        intrinsics, unit_m = calibration() if depth_path else (None, MILLIMETRE)
        color = read_photo(photo)
        depth = Depth(read_depth(depth_path), unit_m) if depth_path else None
        labels = read_labels(mask_path) if masks and mask_path else None
        try:
            yield RgbdFrame(color, depth, intrinsics, (index + 1) * STILL_PERIOD_NS, name=name, labels=labels)
        except GourdError as error:
            raise GourdError(f"{photo}: {error}") from error

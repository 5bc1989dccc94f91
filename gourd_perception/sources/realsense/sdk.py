"""What live cameras and recordings share: two streams of one device, turned into frames."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from gourd_perception.arrays import Array
from gourd_perception.errors import GourdError
from gourd_perception.frame import Depth, Intrinsics, RgbdFrame
from gourd_perception.sources.messages import COLOR_ENCODINGS
from gourd_perception.sources.pairing import Stream
from gourd_perception.sources.registration import register

try:
    import pyrealsense2 as rs
except ImportError as error:
    raise GourdError(f"pyrealsense2 does not load ({error}); try: sudo apt install libusb-1.0-0") from error

__all__ = ["SdkImage", "Streams", "rs"]

_FORMATS = {"color": ("rgb8", "bgr8", "rgba8", "bgra8", "yuyv", "uyvy"), "depth": ("z16",)}


@dataclass(frozen=True, eq=False)
class SdkImage:
    """A copy of a frame, because the SDK stalls when its small pool of frames is held."""

    stream: Stream
    pixels: Array
    timestamp_ms: float
    on_host_clock: bool


class Streams:
    """A device's colour and depth. `wanted` gives each as WIDTHxHEIGHTxFPS, or takes any."""

    def __init__(self, device: Any, wanted: dict[Stream, str]) -> None:
        self._sensors = device.query_sensors()
        self._color_index, self._color = self._find("color", wanted.get("color"))
        self._depth_index, self._depth = self._find("depth", wanted.get("depth"))
        self.color_sensor, self.depth_sensor = (
            self._sensors[self._color_index],
            self._sensors[self._depth_index],
        )
        self._color_camera, self._depth_camera = _intrinsics(self._color), _intrinsics(self._depth)
        self._color_format = self._color.format().name
        extrinsics = self._depth.get_extrinsics_to(self._color)
        self._depth_in_color = np.eye(4)
        self._depth_in_color[:3, :3] = np.reshape(extrinsics.rotation, (3, 3), order="F")
        self._depth_in_color[:3, 3] = extrinsics.translation
        self._depth_unit_m = 0.0
        self._opened: list[Any] = []

    @property
    def one_sensor(self) -> bool:
        """A D405 has no colour camera of its own."""
        return self._color_index == self._depth_index

    def start(self, on_image: Callable[[SdkImage], None]) -> None:
        """`on_image` is called on the SDK's threads."""
        # Read now, because a preset can change it. The SDK's float32 is rounded to the value it stands for.
        self._depth_unit_m = float(f"{self.depth_sensor.get_option(rs.option.depth_units):.6g}")
        plan = [(self.depth_sensor, [self._depth]), (self.color_sensor, [self._color])]
        for sensor, profiles in (
            [(self.depth_sensor, [self._depth, self._color])] if self.one_sensor else plan
        ):
            sensor.open(profiles)
            self._opened.append(sensor)
        for sensor in self._opened:
            sensor.start(lambda frame: on_image(_copy(frame)))

    def stop(self) -> None:
        while self._opened:
            sensor = self._opened.pop()
            for step in (sensor.stop, sensor.close):
                with suppress(RuntimeError):  # an unplugged camera refuses both
                    step()

    def decode(self, color: SdkImage, depth: SdkImage) -> RgbdFrame:
        channels, conversion = COLOR_ENCODINGS[self._color_format]
        pixels = color.pixels.view(np.uint8).reshape(len(color.pixels), -1, channels)
        aligned = register(
            Depth(depth.pixels, self._depth_unit_m),
            self._depth_camera,
            self._color_camera,
            self._depth_in_color,
        )
        return RgbdFrame(
            pixels if conversion is None else cv2.cvtColor(pixels, conversion), aligned, self._color_camera
        )

    def _find(self, stream: Stream, wanted: str | None) -> tuple[int, Any]:
        offered = [
            (index, profile.as_video_stream_profile())
            for format_name in _FORMATS[stream]
            for index, sensor in enumerate(self._sensors)
            for profile in sensor.get_stream_profiles()
            if profile.stream_type().name == stream and profile.format().name == format_name
        ]
        modes = [f"{profile.width()}x{profile.height()}x{profile.fps()}" for _, profile in offered]
        if not modes:
            raise GourdError(f"the device has no {stream} stream")
        if wanted and wanted not in modes:
            raise GourdError(
                f"the camera has no {stream}_profile {wanted} (is it on USB 3?); it offers "
                + ", ".join(dict.fromkeys(modes))
            )
        return offered[modes.index(wanted) if wanted else 0]


def _copy(frame: Any) -> SdkImage:
    stream: Stream = "depth" if frame.get_profile().stream_type() == rs.stream.depth else "color"
    on_host_clock = frame.get_frame_timestamp_domain() != rs.timestamp_domain.hardware_clock
    return SdkImage(stream, np.array(frame.get_data()), frame.get_timestamp(), on_host_clock)


def _intrinsics(profile: Any) -> Intrinsics:
    sdk = profile.get_intrinsics()
    model, coefficients = "plumb_bob", tuple(sdk.coeffs)
    if sdk.model == rs.distortion.none:
        coefficients = ()
    elif sdk.model == rs.distortion.kannala_brandt4:
        model, coefficients = "equidistant", coefficients[:4]
    elif "brown_conrady" not in sdk.model.name:
        model = sdk.model.name
    return Intrinsics(sdk.width, sdk.height, sdk.fx, sdk.fy, sdk.ppx, sdk.ppy, model, coefficients)

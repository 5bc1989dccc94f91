"""A camera made of the real SDK's software device."""

import numpy as np
import pyrealsense2 as rs


class SoftwareCamera:
    def __init__(
        self, color_camera, depth_camera=None, *, serial="012345678901", unit_m=0.001, baseline_m=0.0
    ):
        self.device = rs.software_device()
        self.device.register_info(rs.camera_info.serial_number, serial)
        self.depth_sensor = self.device.add_sensor("Stereo Module")
        self.color_sensor = self.device.add_sensor("RGB Camera")
        self.depth_sensor.add_read_only_option(rs.option.depth_units, unit_m)
        self.depth_sensor.add_option(rs.option.visual_preset, option_range(0, 5, 0))
        self.color_sensor.add_option(rs.option.enable_auto_exposure, option_range(0, 1, 1))
        self.color_sensor.add_option(rs.option.exposure, option_range(1, 10000, 166))
        self.depth = add_stream(
            self.depth_sensor, rs.stream.depth, rs.format.z16, 2, depth_camera or color_camera
        )
        self.color = add_stream(self.color_sensor, rs.stream.color, rs.format.rgb8, 3, color_camera)
        extrinsics = rs.extrinsics()
        extrinsics.rotation, extrinsics.translation = np.eye(3).ravel().tolist(), [baseline_m, 0, 0]
        self.depth.register_extrinsics_to(self.color, extrinsics)
        self.unit_m, self.sent = unit_m, 0

    def send(self, color, depth, timestamp_ms, domain=rs.timestamp_domain.global_time):
        self.sent += 1
        for sensor, profile, pixels in (
            (self.depth_sensor, self.depth, depth),
            (self.color_sensor, self.color, color),
        ):
            frame = rs.software_video_frame()
            frame.stride = pixels.strides[0]
            frame.bpp = pixels.strides[1]
            frame.profile = profile.as_video_stream_profile()
            frame.pixels = pixels
            frame.timestamp, frame.domain, frame.frame_number = timestamp_ms, domain, self.sent
            frame.depth_units = self.unit_m
            sensor.set_metadata(rs.frame_metadata_value.actual_fps, 30000)
            sensor.on_video_frame(frame)


def option_range(low, high, default):
    values = rs.option_range()
    values.min, values.max, values.step, values.default = low, high, 1, default
    return values


def sdk_intrinsics(camera):
    values = rs.intrinsics()
    values.width, values.height = camera.width, camera.height
    values.fx, values.fy, values.ppx, values.ppy = camera.fx, camera.fy, camera.cx, camera.cy
    values.model, values.coeffs = rs.distortion.inverse_brown_conrady, list(camera.distortion or [0] * 5)
    return values


def add_stream(sensor, kind, pixel_format, bytes_per_pixel, camera):
    stream = rs.video_stream()
    stream.type, stream.fmt, stream.bpp, stream.fps = kind, pixel_format, bytes_per_pixel, 30
    stream.index, stream.uid = 0, int(kind)
    stream.width, stream.height, stream.intrinsics = camera.width, camera.height, sdk_intrinsics(camera)
    return sensor.add_video_stream(stream)

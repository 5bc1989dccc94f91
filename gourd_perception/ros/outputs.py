"""The node's own topics."""

from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from visualization_msgs.msg import MarkerArray

from gourd_perception import msg
from gourd_perception.frame import NANOSECONDS, RgbdFrame
from gourd_perception.fruit import FrameResult
from gourd_perception.report.overlay import draw_overlay
from gourd_perception.ros.conversions import (
    ResultMessages,
    cloud_message,
    header_message,
    image_message,
    info_message,
)
from gourd_perception.ros.markers import marker_array
from gourd_perception.settings import Settings
from gourd_perception.sources.messages import encode_depth

RESULT_TOPICS = {
    "pick_targets": msg.PickTargetArray,
    "fruits": msg.FruitArray,
    "markers": MarkerArray,
    "overlay": Image,
    "cloud": PointCloud2,
}
CAMERA_TOPICS = {
    "color/image_raw": Image,
    "color/camera_info": CameraInfo,
    "depth/image_raw": Image,
    "depth/camera_info": CameraInfo,
}


class Outputs:
    """Every topic is reliable, volatile and one deep. Only the targets are built with nobody listening."""

    def __init__(self, node: Node, settings: Settings) -> None:
        self.outage = "the node is not active"  # why the newest arrays are empty; or nothing
        self._frame_id = settings.target_frame or settings.camera_frame
        self._node, self._recording = node, bool(settings.record)
        self._lifetime_ns = round(settings.target_lifetime_s * NANOSECONDS)
        topics = RESULT_TOPICS | ({} if settings.source == "topics" else CAMERA_TOPICS)
        self._publishers = {
            name: node.create_publisher(kind, f"~/{name}", 1) for name, kind in topics.items()
        }

    def has_subscribers(self) -> bool:
        return any(publisher.get_subscription_count() for publisher in self._publishers.values())

    def blank(self) -> FrameResult:
        """For now, without an image."""
        return FrameResult("", self._node.get_clock().now().nanoseconds, self._frame_id)

    def publish(self, result: FrameResult) -> dict[str, Any]:
        """The targets go first. Returns the two arrays by topic, for a recording."""
        self._frame_id, self.outage = result.frame_id, result.status_text
        valid_until_ns = self._node.get_clock().now().nanoseconds + self._lifetime_ns
        messages = ResultMessages(result, valid_until_ns)
        arrays = {"pick_targets": messages.target_array()}
        self._publishers["pick_targets"].publish(arrays["pick_targets"])
        if self._recording or self._publishers["fruits"].get_subscription_count():
            arrays["fruits"] = messages.fruit_array()
            self._publishers["fruits"].publish(arrays["fruits"])
        self._offer("markers", lambda: marker_array(result))
        return arrays

    def publish_views(self, frame: RgbdFrame, result: FrameResult) -> None:
        header = header_message(frame.stamp_ns, frame.frame_id)
        self._offer("overlay", lambda: image_message(header, "rgb8", draw_overlay(frame, result)))
        self._offer("color/image_raw", lambda: image_message(header, "rgb8", frame.color))
        depth, camera = frame.depth, frame.intrinsics
        if depth is None or camera is None:
            return
        self._offer("depth/image_raw", lambda: image_message(header, *encode_depth(depth)))
        for name in ("color/camera_info", "depth/camera_info"):
            self._offer(name, lambda: info_message(header, camera))
        if (pose := frame.placement_or_own.pose) is not None:
            placed = header_message(frame.stamp_ns, result.frame_id)
            self._offer("cloud", lambda: cloud_message(placed, frame.color, depth, camera, pose))

    def destroy(self) -> None:
        for publisher in self._publishers.values():
            self._node.destroy_publisher(publisher)

    def _offer(self, name: str, build: Callable[[], Any]) -> None:
        publisher = self._publishers.get(name)
        if publisher and publisher.get_subscription_count():
            publisher.publish(build())

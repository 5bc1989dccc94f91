"""Subscribes to the node's large topics and its targets, as RViz does, and prints each array's status."""

import signal
from threading import Event

import rclpy
from gourd_perception.msg import PickTargetArray
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Image, PointCloud2

# A KeyboardInterrupt inside rclpy's message conversion would become a RuntimeError.
rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
stopping = Event()
signal.signal(signal.SIGINT, lambda *_: stopping.set())
node = rclpy.create_node("viewer")
for name, kind in (("overlay", Image), ("cloud", PointCloud2)):
    node.create_subscription(
        kind, f"/gourd_perception/{name}", lambda _, name=name: print(name, flush=True), 1
    )
node.create_subscription(
    PickTargetArray, "/gourd_perception/pick_targets", lambda array: print(array.status, flush=True), 1
)
while not stopping.is_set():
    rclpy.spin_once(node, timeout_sec=0.1)

#!/usr/bin/env python3
"""The smallest complete planner: it claims the best target, picks it, and reports the outcome."""

import signal
from threading import Event
from typing import Any

import rclpy
from gourd_perception.msg import PickTarget, PickTargetArray
from gourd_perception.srv import Claim, ReportPick
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from rclpy.time import Time

ANSWER_WAIT_S = 2.0
REPORT_TRIES = 5


class Planner(Node):
    def __init__(self) -> None:
        super().__init__("planner")
        self._newest: PickTargetArray | None = None
        self._claim = self.create_client(Claim, "gourd_perception/claim")
        self._report = self.create_client(ReportPick, "gourd_perception/report_pick")
        self.create_subscription(PickTargetArray, "gourd_perception/pick_targets", self._keep, 1)

    def pick(self, target: PickTarget) -> bool:
        """Replace this with your arm: open to `opening_m`, move in along `approach`, hold, and cut."""
        cut = target.cut_pose.position
        self.get_logger().info(f"picking fruit {target.id}: cutting at {cut.x:.3f}, {cut.y:.3f}, {cut.z:.3f}")
        return True

    def step(self) -> None:
        rclpy.spin_once(self, timeout_sec=0.1)
        array, self._newest = self._newest, None
        if array is None or Time.from_msg(array.valid_until) < self.get_clock().now():
            return
        target = next((target for target in array.targets if target.reachable), None)
        claim = target and self._call(self._claim, Claim.Request(id=target.id))
        if not (target and claim and claim.success):
            return
        outcome = ReportPick.Request.SUCCESS if self.pick(target) else ReportPick.Request.FAILURE
        report = ReportPick.Request(id=target.id, outcome=outcome, attempt=target.failures + 1)
        # A report is safe to repeat, so it is sent until it is answered.
        if not any(self._call(self._report, report) for _ in range(REPORT_TRIES)):
            self.get_logger().error(f"the node did not answer the report of fruit {target.id}")

    def _keep(self, array: PickTargetArray) -> None:
        self._newest = array

    def _call(self, client: Any, request: Any) -> Any:
        """The response, or None if none came in time."""
        if not client.wait_for_service(ANSWER_WAIT_S):
            return None
        future = client.call_async(request)
        rclpy.spin_until_future_complete(self, future, timeout_sec=ANSWER_WAIT_S)
        return future.result()


def main() -> None:
    """A signal ends it between two steps, so a pick that is under way is still reported."""
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    planner, stopping = Planner(), Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    while not stopping.is_set():
        planner.step()
    rclpy.shutdown()


if __name__ == "__main__":
    main()

"""The node's process: one executor thread, until a signal or the end of a replay."""

import gc
import logging
import signal
import sys

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions

from gourd_perception.errors import GourdError
from gourd_perception.ros.node import PerceptionNode

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class RosLogHandler(logging.Handler):
    """Sends the package's log to /rosout and the screen."""

    def __init__(self, node: PerceptionNode) -> None:
        super().__init__()
        self._logger = node.get_logger()

    def emit(self, record: logging.LogRecord) -> None:
        # rclpy ties a severity to each call site.
        if record.levelno >= logging.ERROR:
            self._logger.error(self.format(record))
        elif record.levelno >= logging.WARNING:
            self._logger.warning(self.format(record))
        else:
            self._logger.info(self.format(record))


def main() -> None:
    gc.freeze()  # or a full collection walks every imported object, and holds up a frame for 0.1 s
    try:
        # rclpy's own handlers end the context at once, before targets are withdrawn and a bag is closed.
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        node = PerceptionNode()
    except (GourdError, RuntimeError) as error:  # rcl raises the latter for a bad parameter file
        sys.exit(f"error: {GourdError(str(error))}")
    log = logging.getLogger("gourd_perception")
    log.addHandler(RosLogHandler(node))
    log.setLevel(logging.INFO)
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: node.request_exit(0))

    executor = SingleThreadedExecutor()
    executor.add_node(node)
    try:
        node.autostart()
        while node.exit_code is None:
            executor.spin_once(timeout_sec=0.1)
    finally:
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)  # Ctrl-C comes from the terminal, and again from launch
        node.release()
        executor.shutdown()
        node.destroy_node()
        rclpy.shutdown()
    sys.exit(node.exit_code)

"""YOLOv5-seg with snake convolutions, diverse branch blocks and a Cr input, each of which is optional."""

from gourd_perception.learn.network.architecture import Architecture, Size
from gourd_perception.learn.network.yolo import Yolo

__all__ = ["Architecture", "Size", "Yolo"]

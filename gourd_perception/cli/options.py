"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

Model = Annotated[
    Path | None, Option(help="An ONNX file, or the shipped n or s. By default s on a GPU, else n.")
]
Runtime = Annotated[str | None, Option(help="auto (the default), tensorrt, cuda, openvino or cpu.")]
ParamsFile = Annotated[Path | None, Option(help="The node's parameter file. Options override it.")]
SimulatedCrop = Annotated[str, Option(help="bitter_gourd or cucumber.")]
Resolution = Annotated[str, Option(help="The colour image's WIDTHxHEIGHT.")]
Data = Annotated[list[Path], Argument(help="Folders of Labelme, YOLO, COCO, VOC or RGB-D labels.")]
Crop = Annotated[str | None, Option(help="bitter_gourd (the default), cucumber or a profile's path.")]
TargetFrame = Annotated[str | None, Option(help="The frame of the results, from a bag's /tf.")]
Sam = Annotated[str, Option(help="SAM 2.1: a folder, or a name on the Hugging Face hub.")]
DEFAULT_SAM = "facebook/sam2.1-hiera-tiny"
Seed = Annotated[int, Option(min=0)]


def parse_resolution(text: str) -> tuple[int, int]:
    width, _, height = text.lower().partition("x")
    if not (width.isdecimal() and height.isdecimal() and min(int(width), int(height)) >= 32):
        raise BadParameter(f"expected WIDTHxHEIGHT of at least 32x32, got '{text}'")
    return int(width), int(height)

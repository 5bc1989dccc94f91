"""SAM 2.1: masks from boxes and clicks."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from transformers import Sam2Model
from transformers.utils import logging as hub_logging

from gourd_perception.arrays import Array
from gourd_perception.errors import GourdError
from gourd_perception.learn.world import has_bf16

SIDE_PX = 1024
MEAN, STD = np.array([124, 116, 104], np.float32), np.array([58.4, 57.1, 57.4], np.float32)
Click = tuple[float, float, bool]  # x, y, and whether it is on the fruit


class Reading(NamedTuple):
    logits: Array  # on the image's own pixels
    quality: float  # the IoU that SAM expects of it


class Sam:
    def __init__(self, name: str) -> None:
        """`name` is a folder, or a model on the Hugging Face hub."""
        hub_logging.set_verbosity_error()
        hub_logging.disable_progress_bar()
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        try:
            model = Sam2Model.from_pretrained(str(Path(name).expanduser()), use_safetensors=True)
        except (OSError, ValueError) as error:
            raise GourdError(f"cannot load SAM from '{name}'; give its folder as --sam: {error}") from error
        self.model = model.to(self.device).eval()


class Look:
    """One image, encoded once for any number of prompts."""

    def __init__(self, sam: Sam, color: Array) -> None:
        self._sam, self._size = sam, (color.shape[1], color.shape[0])
        method = cv2.INTER_AREA if min(self._size) > SIDE_PX else cv2.INTER_CUBIC
        pixels = (cv2.resize(color, (SIDE_PX, SIDE_PX), interpolation=method) - MEAN) / STD
        with torch.autocast(sam.device.type, torch.bfloat16, enabled=has_bf16(sam.device)):
            planes = sam.model.get_image_embeddings(self._tensor(pixels[None]).permute(0, 3, 1, 2))
        self._embeddings = [plane.float() for plane in planes]

    @torch.no_grad()
    def read(self, box: Sequence[float] | None, clicks: Sequence[Click] = ()) -> list[Reading]:
        """Three readings of the prompt."""
        prompt = {}
        if box is not None:
            prompt["input_boxes"] = self._points(np.reshape(box, (2, 2))).view(1, 1, 4)
        if clicks:
            prompt["input_points"] = self._points(np.array(clicks)[:, :2])[None, None]
            prompt["input_labels"] = self._tensor(np.array(clicks)[None, None, :, 2]).int()
        output = self._sam.model(image_embeddings=self._embeddings, **prompt)
        return [
            Reading(cv2.resize(logits.numpy(), self._size), float(quality))
            for logits, quality in zip(output.pred_masks[0, 0].cpu(), output.iou_scores[0, 0], strict=True)
        ]

    def _points(self, points: Array) -> torch.Tensor:
        return self._tensor(points * SIDE_PX / self._size)

    def _tensor(self, array: Array) -> torch.Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self._sam.device)

"""Everything that decides a network's shape."""

from math import ceil
from typing import Literal

from pydantic import Field, field_validator

from gourd_perception.crop import GOURD_STAGES, plain_name
from gourd_perception.userfiles import Schema

Size = Literal["n", "s", "m", "l", "x"]
# Multipliers of the depth and the width.
SCALES: dict[Size, tuple[float, float]] = {
    "n": (0.33, 0.25),
    "s": (0.33, 0.5),
    "m": (0.67, 0.75),
    "l": (1.0, 1.0),
    "x": (1.33, 1.25),
}
ANCHORS_PER_CELL = 3
MASK_WEIGHTS = 32
PROTOTYPE_STRIDE = 4
SNAKE_TAPS = 5  # they cost little more than three


class Architecture(Schema):
    names: tuple[str, ...] = Field(min_length=1)
    size: Size = "n"
    snake_kernel: int = Field(0, ge=0, le=15)  # 0 leaves the snake convolutions out
    dbb: bool = True
    cr_input: bool = True
    prototype_width: int = Field(0, ge=0)  # 0 is half of plain YOLOv5-seg's
    stage_branch: bool = False

    @field_validator("snake_kernel")
    @classmethod
    def _has_a_centre(cls, kernel: int) -> int:
        if kernel and (kernel < 3 or kernel % 2 == 0):
            raise ValueError("must be 0, or odd and at least 3")
        return kernel

    def channels(self, at_full_width: int) -> int:
        return 8 * ceil(at_full_width * SCALES[self.size][1] / 8)

    def repeats(self, at_full_depth: int) -> int:
        return max(round(at_full_depth * SCALES[self.size][0]), 1)

    @property
    def stages(self) -> tuple[str, ...]:
        """The classes that the stage branch tells apart. Empty if there is no such branch."""
        stages = tuple(name for name in self.names if plain_name(name) in GOURD_STAGES)
        return stages if self.stage_branch and len(stages) > 1 else ()

    @property
    def prototype_channels(self) -> int:
        return self.prototype_width or self.channels(128)

"""Everything that decides how a network is trained."""

from typing import Literal

from pydantic import Field, model_validator

from gourd_perception.color import Channel
from gourd_perception.userfiles import Schema

PAPER_EPOCHS = 100
PRETRAINING_SHARE = 0.3
# For adapting a shipped model. Its rate is low, so that the model keeps what it knew.
ADAPTING = {"input_size": 768, "window": 320, "freeze": True, "batch": 16, "learning_rate": 0.0002}
ADAPTING_MINUTES = 5.0


class Recipe(Schema):
    epochs: int = Field(0, ge=0)  # 0 is the paper's 100, or as many as `minutes` allow
    minutes: float = Field(0, ge=0)
    batch: int = Field(32, ge=2)  # over all processes
    input_size: int = Field(640, ge=64, le=2048, multiple_of=32)
    window: int = Field(0, ge=0, le=1024, multiple_of=32)  # 0 trains on whole images
    freeze: bool = False  # the norms' statistics and the first layers
    optimizer: Literal["sgd", "adamw", "muon"] = "muon"
    learning_rate: float = Field(0, ge=0)  # 0 is the optimizer's own
    box_loss: Literal["focal_eiou", "ciou"] = "focal_eiou"
    pseudo_color: Literal["off", "pretrain", "train"] = "off"
    channel: Channel = "Cr"
    augment: bool = True
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    negative: tuple[str, ...] = ()
    init: str = ""
    seed: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _check(self) -> "Recipe":
        if self.freeze and not self.init:
            raise ValueError("freeze keeps parts of trained weights, so it needs init")
        if 0 < self.window < 64:
            raise ValueError("window must be 0, or at least 64")
        return self

    def channel_at(self, progress: float) -> Channel | None:
        """Whose pseudo-colour image the network sees at this point of its training."""
        pretraining = self.pseudo_color == "pretrain" and progress < PRETRAINING_SHARE
        return self.channel if pretraining or self.pseudo_color == "train" else None

"""gourd grade"""

from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from gourd_perception.cli.options import DEFAULT_SAM, Model, Sam


def grade(
    folder: Annotated[Path, Argument(help="Made by `gourd label`.")],
    port: Annotated[int, Option(min=0, max=65535, help="On 127.0.0.1. 0 takes a free one.")] = 0,
    model: Model = None,
    sam: Sam = DEFAULT_SAM,
) -> None:
    """Grade each fruit, on a page that only this computer can open."""
    from gourd_perception.label.canvas import Canvas
    from gourd_perception.label.folder import Labelling
    from gourd_perception.label.grader import Grader
    from gourd_perception.label.sam import Sam as SamModel
    from gourd_perception.label.server import GradingServer
    from gourd_perception.segment import ModelSegmenter, model_for
    from gourd_perception.settings import load_settings

    # Requests come on many threads, which a CUDA graph does not allow.
    settings = load_settings(model=model, runtime="cpu")
    segmenter, outliner = ModelSegmenter(model_for(settings), settings), cache(lambda: SamModel(sam))
    with closing(Labelling(folder)) as labelling:
        grader = Grader(labelling, lambda color: Canvas(color, outliner(), segmenter))
        with GradingServer(grader, port) as server, suppress(KeyboardInterrupt):
            echo(f"Open {server.url}\nEach answer is saved at once. Ctrl-C ends.")
            server.serve_forever()

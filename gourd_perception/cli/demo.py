"""gourd demo"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Option

from gourd_perception.cli import simulate
from gourd_perception.cli.options import SimulatedCrop
from gourd_perception.cli.run import run


def demo(
    out: Annotated[Path, Option(help="The folder for the report.")] = Path("demo"),
    crop: SimulatedCrop = "bitter_gourd",
) -> None:
    """Generate a short row, replay it, and write an HTML report."""
    with TemporaryDirectory() as folder:
        bag = Path(folder) / f"generated {crop} row"
        simulate.row(bag, crop, fruit=6, seed=125, rate=4)
        run(str(bag), crop, target_frame="odom", jsonl=out / "fruits.jsonl", report=out)

"""gourd dataset"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Option, echo

from gourd_perception.cli.options import Data, Seed


def dataset(
    data: Data,
    out: Annotated[
        Path | None, Option(help="The folder to create. Without it, the labels are only checked.")
    ] = None,
    seed: Seed = 0,
    source_pattern: Annotated[
        str, Option(help="A regular expression whose group names an image's source.")
    ] = "",
    keep_splits: Annotated[
        bool, Option("--keep-splits", help="Keep the train, val and test folders.")
    ] = False,
    skip_bad: Annotated[
        bool, Option("--skip-bad", help="Leave out the images that have bad labels.")
    ] = False,
) -> None:
    """Check labels, split them 7:2:1 by source, and write them as one data set."""
    from gourd_perception.cli.tables import print_table
    from gourd_perception.datasets import read_dataset, split
    from gourd_perception.datasets.formats import coco
    from gourd_perception.datasets.overview import count_table, write_overview
    from gourd_perception.label.folder import take_in_edits
    from gourd_perception.saving import require_empty

    if out:
        require_empty(out)
    take_in_edits(data)
    samples = split(read_dataset(data, skip_bad), seed, source_pattern, keep_splits)
    print_table(count_table(samples))
    if out:
        out = out.resolve()
        out.parent.mkdir(parents=True, exist_ok=True)
        # Moved into place when whole, so that a failure leaves nothing to train on by mistake.
        with TemporaryDirectory(dir=out.parent, prefix=".") as scratch:
            coco.write(samples, Path(scratch) / out.name)
            write_overview(samples, Path(scratch) / out.name)
            (Path(scratch) / out.name).replace(out)
        echo(f"counts and contact sheet: {out / 'index.html'}")

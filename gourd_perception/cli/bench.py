"""gourd bench"""

from contextlib import closing
from itertools import islice
from statistics import mean
from typing import Annotated

from typer import Argument, Option, echo

from gourd_perception.cli.options import Crop, Model, ParamsFile, Resolution, Runtime, parse_resolution
from gourd_perception.errors import GourdError

FRAMES_HELD = 12
USUAL_EXPOSURE_S = 0.004


def bench(
    source: Annotated[
        str | None, Argument(help="Time the first frames of this source, in place of generated ones.")
    ] = None,
    crop: Crop = None,
    model: Model = None,
    runtime: Runtime = None,
    params_file: ParamsFile = None,
    resolution: Resolution = "1280x720",
    fruit: Annotated[
        list[int] | None, Option(min=0, max=100, help="Fruit in the generated frames: 0, 1, 8 and 40.")
    ] = None,
    frames: Annotated[int, Option(min=1, help="How many to time.")] = 200,
    distance: Annotated[float, Option(min=0.1, max=5, help="From the camera to the row, in metres.")] = 0.7,
) -> None:
    """Time each stage on this computer, and say how fast that lets the vehicle drive."""
    from gourd_perception import timing
    from gourd_perception.cli.progress import progress_line
    from gourd_perception.cli.tables import print_table
    from gourd_perception.pipeline import Pipeline
    from gourd_perception.settings import load_settings
    from gourd_perception.simulate.cultivars import CROPS
    from gourd_perception.simulate.render import d435_color
    from gourd_perception.simulate.trellis import trellis_frames
    from gourd_perception.sources import frames_of

    settings = load_settings(params_file, source=source, crop=crop, model=model, runtime=runtime)
    settings = settings.without_map()
    camera, results = d435_color(*parse_resolution(resolution)), []
    with closing(Pipeline.from_settings(settings)) as pipeline, progress_line() as show:
        kind = next((name for name in CROPS if name in pipeline.profile.classes), "cucumber")
        for count in [0] if source else fruit or (0, 1, 8, 40):
            show("timing")
            if source:
                with closing(frames_of(settings)) as stream:
                    held = list(islice(stream, FRAMES_HELD))
            else:
                held = trellis_frames(kind, count, camera, seed=count)
            if not held:
                raise GourdError(f"{source} has no frames")
            pipeline.harvest.reset()
            results.append(timings := timing.Timings())
            timing.time_frames(pipeline, timing.endless(held), frames, timings)
        description, camera = pipeline.segmenter.description, held[0].intrinsics or camera

    stages, views = list(results[0].by_stage_ms), pipeline.profile.min_views
    rows = [
        [
            f"{mean(timings.fruit):.1f}",
            *(f"{timings.median_ms(stage):.1f} / {timings.p99_ms(stage):.1f}" for stage in stages),
            f"{timing.speed_for_views_m_s(timings.p99_ms(), camera, distance, views):.1f} m/s",
        ]
        for timings in results
    ]
    print_table([["Fruit found", *map(str.capitalize, stages), "Top speed"], *rows], "Median / p99, in ms")
    exposure_s = settings.exposure_s or USUAL_EXPOSURE_S
    echo(
        f"{description}\npeak memory: {timing.peak_memory_mb():.0f} MB, with the frames\n"
        f"At the top speed, a fruit {distance:g} m away gets the {views} views that a pick needs. "
        f"With {1000 * exposure_s:g} ms of exposure, blur spoils the stage above "
        f"{timing.speed_for_blur_m_s(exposure_s, camera, distance):.1f} m/s."
    )

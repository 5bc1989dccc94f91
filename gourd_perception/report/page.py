"""An HTML report: the row, its fruit, and overlays. It needs no network and no scripts."""

from pathlib import Path
from typing import Any

from gourd_perception.frame import NANOSECONDS, RgbdFrame
from gourd_perception.fruit import FrameResult
from gourd_perception.harvest import Harvest
from gourd_perception.report.files import write_page, write_picture
from gourd_perception.report.overlay import DECISION_COLORS, draw_overlay
from gourd_perception.report.records import fruit_record
from gourd_perception.report.row import Portraits, plan_view, stage_table
from gourd_perception.report.summary import Summary

SHOWN_PERIOD_NS = NANOSECONDS // 2


class Report:
    """Shows every still, and two frames a second of a sequence."""

    def __init__(self, folder: Path) -> None:
        self.page = folder / "index.html"
        self._shown: list[dict[str, Any]] = []
        self._last_shown_ns = 0
        self._portraits = Portraits(folder)
        (folder / "overlays").mkdir(parents=True, exist_ok=True)

    def add(self, frame: RgbdFrame, result: FrameResult) -> None:
        in_sequence = not frame.is_still
        if in_sequence:
            self._portraits.add(frame, result)
        if in_sequence and self._shown and abs(frame.stamp_ns - self._last_shown_ns) < SHOWN_PERIOD_NS:
            return
        self._last_shown_ns = frame.stamp_ns
        image = f"overlays/{len(self._shown):05d}.jpg"
        write_picture(self.page.parent / image, draw_overlay(frame, result))
        self._shown.append(
            {
                "title": f"Frame {frame.name}, at {frame.stamp:.2f} s" if in_sequence else frame.name,
                "image": image,
                "frame_id": result.frame_id,
                "problem": result.status_text,
                "fruits": [fruit_record(fruit) for fruit in result.fruits],
            }
        )

    def finish(self, source: str, harvest: Harvest, segmenter: str, summary: Summary) -> None:
        fruits = harvest.fruits()
        write_page(
            self.page,
            "run.html",
            title=source,
            profile=harvest.profile,
            fruits=[fruit_record(fruit) | {"picture": self._portraits.path_of(fruit.id)} for fruit in fruits],
            stages=stage_table(fruits),
            plan=plan_view(fruits) if harvest.has_map else None,
            frame_id=harvest.frame_id,
            segmenter=segmenter,
            summary=summary,
            frames=self._shown,
            colors=DECISION_COLORS,
        )

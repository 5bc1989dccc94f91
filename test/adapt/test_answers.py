"""Answers, undoing, and edits by other programs."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from gourd_perception import GourdError
from gourd_perception.datasets import read_dataset
from gourd_perception.label.folder import Labelling, NewFolder, take_in_edits
from gourd_perception.label.grader import Grader


def labels_in(folder):
    """As the files say, for each frame."""
    with closing(Labelling(folder)) as labelling:
        return [
            sorted((label.fruit, label.name, label.origin) for label in sample.labels)
            for sample in labelling.samples.values()
        ]


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content, indent=2))


def test_one_answer_reaches_every_frame_in_both_formats(grader, drawn):
    grader.grade(2, "L3")
    grader.reject(3)
    coco = json.loads((drawn / "coco.json").read_text())
    names = {entry["id"]: entry["name"] for entry in coco["categories"]}
    said = [(names[entry["category_id"]], entry["attributes"]["origin"]) for entry in coco["annotations"]]
    assert said == [("L1", "model"), ("L3", "person")] * 2
    grader.labelling.close()
    assert labels_in(drawn) == [[(1, "L1", "model"), (2, "L3", "person")]] * 2


def test_answers_can_be_undone_after_a_restart(grader, drawn):
    before = {file: file.read_bytes() for file in drawn.rglob("*.json")}
    grader.grade(1, "L2")
    grader.reject(1)
    grader.labelling.close()
    with closing(Labelling(drawn)) as labelling:
        assert [labelling.undo().text for _ in range(2)] == ["1 is no fruit", "fruit 1 is L2"]
        with pytest.raises(GourdError, match="nothing to undo"):
            labelling.undo()
    assert {file: file.read_bytes() for file in before} == before


def test_a_kill_between_two_files_or_in_a_line_loses_no_answer(grader, drawn):
    second = drawn / "images/IMG_0001.json"
    unanswered = second.read_bytes()
    grader.grade(1, "L2")
    grader.labelling.close()
    second.write_bytes(unanswered)
    with (drawn / "answers.jsonl").open("a") as journal:
        journal.write('{"text": "fruit 2 i')
    assert [frame[0] for frame in labels_in(drawn)] == [(1, "L2", "person")] * 2


def test_what_nobody_has_checked_is_not_trained_on(grader, drawn):
    grader.grade(2, "L3")
    for sample in read_dataset([drawn]):
        assert ([label.name for label in sample.labels], bool(sample.ignored)) == (["L3"], True)


def test_edits_in_labelme_are_a_persons_and_undo_does_not_overwrite_them(grader, drawn):
    grader.grade(1, "L2")

    def change(document):
        document["shapes"][1]["label"] = "L3"
        document["shapes"].append(
            {"label": "L2", "points": [[1, 1], [9, 1], [9, 9]], "shape_type": "polygon"}
        )

    edit(drawn / "images/IMG_0000.json", change)
    grader.labelling.refresh()
    with pytest.raises(GourdError, match="edited elsewhere"):
        grader.undo()
    grader.labelling.close()
    first, second = labels_in(drawn)
    assert first == [(1, "L2", "person"), (2, "L3", "person"), (3, "L1", "model"), (4, "L2", "person")]
    assert second[1] == (2, "L1", "model")


def test_what_cvat_hands_back_keeps_its_fruit_and_its_split(drawn):
    def as_cvat(content):
        content["info"] = {}
        content["categories"].append({"id": 9, "name": "L3"})
        content["images"] = [
            {key: image[key] for key in ("id", "width", "height")}
            | {"file_name": Path(image["file_name"]).name}
            for image in content["images"]
        ]
        for entry in content["annotations"]:
            entry["attributes"] = {"occluded": False}
        content["annotations"][0]["category_id"] = 9
        del content["annotations"][2]

    edit(drawn / "coco.json", as_cvat)
    take_in_edits([drawn])
    assert labels_in(drawn)[0] == [(1, "L3", "person"), (2, "L1", "model")]
    assert {sample.split for sample in read_dataset([drawn])} == {"train"}


def test_bad_requests_change_nothing(grader, drawn):
    for request, message in (
        (lambda: grader.grade(1, "L9"), "not one of the classes"),
        (lambda: grader.reject(7), "no fruit 7"),
        (lambda: Labelling(drawn), "open in another"),
        (lambda: NewFolder(drawn, "order"), "not empty"),
    ):
        with pytest.raises(GourdError, match=message):
            request()
    assert not grader.labelling.journal.answers


def test_a_folder_of_format_1_opens_whole(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "data/labelling_format_1", tmp_path / "old")
    assert labels_in(folder) == [[(1, "L1", "model"), (2, "L3", "person")]] * 2
    with closing(Labelling(folder)) as labelling:
        assert Grader(labelling, None).undo() == 3
    assert [len(frame) for frame in labels_in(folder)] == [3, 3]

import base64
import json
from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import gourd, png, save_still, sideways_jpeg
from labelling import Scene, make_scenes, save, write_coco, write_labelme, write_rgbd, write_voc, write_yolo

from gourd_perception import GourdError, Intrinsics
from gourd_perception.datasets import negative_classes, read_dataset, split
from gourd_perception.datasets.formats import coco
from gourd_perception.report.rle import area_of
from gourd_perception.simulate.trials import make_trial

SCENES = make_scenes(20)
SMALL = Intrinsics(160, 120, 100, 100, 80, 60)


def converted(source, out):
    coco.write(split(read_dataset([source])), out)
    return (out / "coco.json").read_text()


@pytest.mark.parametrize(
    ("boxes", "writers"),
    [(False, [write_yolo, write_coco]), (True, [write_yolo, write_coco, write_voc])],
    ids=["polygons", "boxes"],
)
def test_the_same_labels_in_each_format_give_the_same_data_set(tmp_path, boxes, writers):
    expected = converted(write_labelme(tmp_path / "labelme", SCENES, boxes), tmp_path / "expected")
    assert len(json.loads(expected)["annotations"]) == 60
    assert converted(tmp_path / "expected", tmp_path / "again") == expected
    for writer in writers:
        assert (
            converted(writer(tmp_path / writer.__name__, SCENES, boxes), tmp_path / f"{writer.__name__}_out")
            == expected
        )


def test_an_rgbd_folder_gives_the_same_masks(tmp_path):
    rgbd, labelme = (
        read_dataset([write(tmp_path / write.__name__, SCENES)]) for write in (write_rgbd, write_labelme)
    )
    assert [[label.mask for label in sample.labels] for sample in rgbd] == [
        [label.mask for label in sample.labels] for sample in labelme
    ]


@pytest.mark.parametrize(
    "sizes",
    [
        "frame,instance,length_mm,diameter_mm\na,1,250.5,40\n",
        "\ufeffRow 7\r\n\r\nFrame;Instance;Length_mm;Diameter_mm\r\n;;;\r\na;1;250,5;40\r\n",
    ],
)
def test_depth_true_sizes_and_ignore_regions_survive_conversion(tmp_path, sizes):
    frame = make_trial("plain", 0).frame
    frame.labels[:10, :20] = 255
    save(save_still(tmp_path / "stills", "a", frame) / "sizes.csv", sizes)
    converted(tmp_path / "stills", tmp_path / "out")
    (sample,) = read_dataset([tmp_path / "out"])
    assert sample.labels[0].size_m == pytest.approx((0.2505, 0.04))
    assert area_of(sample.ignored) == 200
    assert (sample.frame().depth.values == frame.depth.values).all()
    assert sample.frame().intrinsics == frame.intrinsics


def test_labelme_groups_circles_masks_and_ignore_regions(tmp_path):
    square = np.array([[0, 0], [10, 0], [10, 10], [0, 10]])
    shapes = [
        {"label": "Gourd", "points": square.tolist(), "group_id": 1},
        {"label": "Gourd", "points": (square + 20).tolist(), "group_id": 1, "flags": {"occluded": True}},
        {"label": "gourd ", "points": [[60, 20], [70, 20]], "shape_type": "circle"},
        {
            "label": "Gourd",
            "points": [[90, 50], [93, 55]],
            "shape_type": "mask",
            "mask": base64.b64encode(png(np.ones((6, 4), np.uint8))).decode(),
        },
        {"label": "__ignore__", "points": [[5, 90], [0, 80]], "shape_type": "rectangle"},
    ]
    save(write_labelme(tmp_path, SCENES[:1]) / "IMG_0000.json", json.dumps({"shapes": shapes}))
    (sample,) = read_dataset([tmp_path])
    assert [(label.name, label.occluded) for label in sample.labels] == [
        ("Gourd", True),
        ("Gourd", False),
        ("Gourd", False),
    ]
    assert [area_of(label.mask) for label in sample.labels] == pytest.approx([200, 314, 24], rel=0.02)
    assert (sample.labels[2].box, area_of(sample.ignored)) == ((90, 50, 94, 56), 50)


def test_labels_fit_the_upright_photo(tmp_path):
    save(tmp_path / "phone.jpg", sideways_jpeg(np.zeros((40, 80, 3), np.uint8)))
    save(tmp_path / "phone.txt", "0 0.5 0.75 0.5 0.5")
    save(tmp_path / "classes.txt", "苦瓜\n")
    (sample,) = read_dataset([tmp_path])
    assert (sample.size, sample.labels[0].name, sample.labels[0].box) == ((40, 80), "苦瓜", (10, 40, 30, 80))


def test_a_yolo_image_without_labels_is_background_and_a_labelme_one_is_unlabelled(tmp_path):
    save(write_yolo(tmp_path / "yolo", SCENES[:2]) / "train" / "images" / "empty.png", png(SCENES[5].image))
    save(write_labelme(tmp_path / "labelme", SCENES[:2]) / "later.png", png(SCENES[5].image))
    assert [len(sample.labels) for sample in read_dataset([tmp_path / "yolo"])] == [3, 3, 0]
    assert len(read_dataset([tmp_path / "labelme"])) == 2


def spoil(path, old, new, occurrence=2):
    """Returns the line that was changed."""
    parts = path.read_text(encoding="utf-8").split(old)
    before = old.join(parts[:occurrence])
    path.write_text(before + new + old.join(parts[occurrence:]), encoding="utf-8")
    return before.count("\n") + 1


@pytest.mark.parametrize(
    ("write", "file", "old", "new", "cause"),
    [
        (write_labelme, "IMG_0000.json", '"label": ', '"label": "", "was": ', "no class name"),
        (write_voc, "Annotations/IMG_0000.xml", "<xmin>", "<xmin>99", "outside the 128x96 image"),
        (write_voc, "Annotations/IMG_0000.xml", "<ymax>", "<ymax>tall", "could not convert"),
    ],
)
def test_a_bad_label_is_named_by_file_and_line(tmp_path, write, file, old, new, cause):
    line = spoil(write(tmp_path, SCENES[:3]) / file, old, new)
    with pytest.raises(GourdError, match=f"1 bad labels.*{file}:{line}: .*{cause}"):
        read_dataset([tmp_path])
    assert [sample.image.stem for sample in read_dataset([tmp_path], skip_bad=True)] == [
        "IMG_0001",
        "IMG_0002",
    ]


def test_a_bad_coco_label_is_named_by_its_line(tmp_path):
    line = spoil(
        write_coco(tmp_path, SCENES[:3]) / "annotations" / "instances.json",
        '"category_id": ',
        '"category_id": 9',
        5,
    )
    with pytest.raises(GourdError, match=f"instances.json:{line - 1}: there is no category with the id 9"):
        read_dataset([tmp_path])


def test_every_bad_yolo_line_is_listed(tmp_path):
    lines = {
        "7 0.5 0.5 0.1 0.1": "class 7 is not one of",
        "0 0.5 0.5 0.1": "got 3 numbers",
        "0 64 48 10 30": "shares of the image's size",
        "0 0.5 nan 0.1 0.1": "outside",
        "0 0.5 0.5 0 0.1": "no area",
        "0 0,5 0,5 0,1 0,1": "could not convert",
    }
    save(
        write_yolo(tmp_path / "in", SCENES[:3]) / "train" / "labels" / "IMG_0000.txt",
        "\n".join(["0 0.5 0.5 0.1 0.1", *lines]),
    )
    run = gourd("dataset", tmp_path / "in", "--out", tmp_path / "out")
    assert run.returncode == 1
    assert not (tmp_path / "out").exists()
    for number, cause in enumerate(lines.values(), start=2):
        assert any(f"IMG_0000.txt:{number}: " in line and cause in line for line in run.stderr.splitlines())


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("IMG_0000.png", None, "is not under"),
        ("IMG_0000.png", png(SCENES[0].image[:50]), "labels are for 128x96"),
        ("IMG_0000.json", b'{"sha', "Unterminated string"),
    ],
    ids=["no image", "resized image", "cut-off file"],
)
def test_a_bad_file_is_named(tmp_path, name, content, cause):
    path = write_labelme(tmp_path, SCENES[:2]) / name
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises(GourdError, match=f"IMG_0000.json: .*{cause}"):
        read_dataset([tmp_path])


def test_the_split_is_7_2_1_and_follows_its_seed(tmp_path):
    samples = read_dataset([write_labelme(tmp_path, SCENES)])
    assert Counter(sample.split for sample in split(samples)) == {"train": 14, "val": 4, "test": 2}
    assert split(samples) == split(samples) != split(samples, seed=1)


@pytest.mark.parametrize(
    "name",
    [
        "p{source}_jpg.rf.{copy}a1f",
        "p{source}_aug{copy}",
        "clip{source}_mp4-{copy}",
        "row{source}_frame_{copy}",
    ],
)
def test_copies_and_frames_of_one_source_stay_together(tmp_path, name):
    scenes = [
        replace(scene, name=name.format(source=index // 2, copy=index % 2))
        for index, scene in enumerate(SCENES)
    ]
    samples = split(read_dataset([write_labelme(tmp_path, scenes)]))
    assert [sample.split for sample in samples[::2]] == [sample.split for sample in samples[1::2]]
    assert len({sample.source for sample in samples}) == 10


def test_look_alike_frames_stay_together_whatever_their_names(tmp_path):
    scenes = make_scenes(10, size=(512, 384))
    shifted = [
        Scene(f"other{index}", np.roll(scene.image, 2, 1) // 2 + 9, scene.polygons)
        for index, scene in enumerate(scenes)
    ]
    samples = split(read_dataset([write_labelme(tmp_path, scenes + shifted)]))
    assert [sample.source for sample in samples[:10]] == [sample.source for sample in samples[10:]]
    assert len({sample.source for sample in samples}) == 10


def test_a_pattern_or_the_folders_can_decide_the_split(tmp_path):
    samples = read_dataset([write_yolo(tmp_path, SCENES)])
    assert {sample.source for sample in split(samples, pattern=r"IMG_(\d\d\d)")} == {"000", "001"}
    assert [sample.split for sample in split(samples, keep_folders=True)] == ["train", "val"] * 10


def test_flowers_leaves_and_stems_are_negative():
    names = ["cucumber", "Female Flower", "leaves and stems", "leafy gourd", "pipe"]
    assert negative_classes(names, ["Pipe"]) == ("Female Flower", "leaves and stems", "pipe")


def test_the_command_shows_counts_and_a_contact_sheet_and_overwrites_nothing(tmp_path):
    scenes = [replace(scene, polygons=[("<b>[red]", scene.polygons[0][1])]) for scene in SCENES]
    arguments = ("dataset", write_labelme(tmp_path / "in", scenes), "--out", tmp_path / "out")
    assert ["<b>[red]", "14", "4", "2", "0"] in [
        line.split() for line in gourd(*arguments).stdout.splitlines()
    ]
    assert "<b>" not in (tmp_path / "out" / "index.html").read_text()
    assert cv2.imread(str(tmp_path / "out" / "contact_sheet.jpg")).shape == (960, 1600, 3)
    assert "is not empty" in gourd(*arguments).stderr


def test_each_folders_own_class_list_names_its_labels(tmp_path):
    for scene, folder, name in zip(SCENES, ("monday", "friday"), ("classes.txt", "Labels.TXT"), strict=False):
        save(tmp_path / folder / f"{scene.name}.png", png(scene.image))
        save(tmp_path / folder / f"{scene.name}.txt", "0 0.5 0.5 0.2 0.2")
        save(tmp_path / folder / name, f"\ufeff{folder} \r\nleaf\r\n")
    assert [sample.labels[0].name for sample in read_dataset([tmp_path])] == ["monday", "friday"]
    save(tmp_path / "monday" / "classes.txt", "苦瓜".encode("gbk"))
    with pytest.raises(GourdError, match=r"classes\.txt is not UTF-8"):
        read_dataset([tmp_path])
    save(tmp_path / "data.yaml", "Names: [no, 1.10]")
    assert [sample.labels[0].name for sample in read_dataset([tmp_path])] == ["no", "no"]


def test_file_names_match_in_any_case_and_either_form_of_accent(tmp_path):
    folder = save_still(tmp_path / "export.json", "a", make_trial("plain", 0, SMALL).frame)
    (folder / "a_depth.png").rename(folder / "A_Depth.PNG")
    (folder / "intrinsics.json").rename(folder / "Intrinsics.JSON")
    assert read_dataset([folder])[0].depth.intrinsics == SMALL
    folder = write_coco(tmp_path / "coco.json", [replace(SCENES[0], name="M\u00e4rz")])
    (folder / "photos" / "M\u00e4rz.png").rename(folder / "photos" / "Ma\u0308rz.png")
    assert len(read_dataset([folder])[0].labels) == 3


def test_true_sizes_outlast_a_deleted_still_but_must_not_disagree(tmp_path, caplog):
    rows = "frame,instance,length_mm,diameter_mm\nimg_0000,1,250,40\ndeleted,9,250,40\n"
    save(write_rgbd(tmp_path, SCENES[:1]) / "sizes.csv", rows)
    assert read_dataset([tmp_path])[0].labels[0].size_m == (0.25, 0.04)
    assert "fruit 9 of 'deleted'" in caplog.text
    for row, cause in (("IMG_0000,1,300,40", "listed twice"), ("IMG_0000,2.5,300,40", "no whole number")):
        save(tmp_path / "sizes.csv", rows + row)
        with pytest.raises(GourdError, match=f"sizes.csv:4: .*{cause}"):
            read_dataset([tmp_path])


def test_two_exports_in_one_folder_keep_their_own_class_numbers(tmp_path):
    for scene, folder in zip(SCENES, ("monday", "friday"), strict=False):
        save(write_yolo(tmp_path / folder, [scene]) / "data.yaml", f"names: {[folder] * 3}")
    assert [sample.labels[0].name for sample in read_dataset([tmp_path])] == ["monday", "friday"]
    (tmp_path / "friday" / "data.yaml").unlink()
    save(tmp_path / "friday" / "classes.txt", "listed\n" * 3)
    assert [sample.labels[0].name for sample in read_dataset([tmp_path])] == ["monday", "listed"]


def test_other_files_beside_the_labels_do_not_change_the_format(tmp_path):
    save(write_yolo(tmp_path, SCENES[:2]) / "notes.json", '{"categories": [{"id": 0, "name": "leaf"}]}')
    save(tmp_path / "project.xml", "<project/>")
    assert [len(sample.labels) for sample in read_dataset([tmp_path])] == [3, 3]

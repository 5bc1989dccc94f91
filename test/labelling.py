"""Small labelled scenes, and the same labels saved in each format."""

import json
from dataclasses import dataclass

import cv2
import numpy as np
from helpers import png

from gourd_perception.report.rle import from_polygons, to_pixels

COLORS = {"cucumber": (20, 70, 25), "gourd": (170, 215, 90), "leaf": (70, 150, 70)}
NAMES = ["leaf", "gourd", "cucumber"]  # not in the order that a data set gives them


@dataclass
class Scene:
    name: str
    image: np.ndarray
    polygons: list  # (class, points)

    @property
    def size(self):
        return np.array(self.image.shape[1::-1])

    @property
    def boxes(self):
        return [(name, np.array([points.min(0), points.max(0)])) for name, points in self.polygons]


def make_scenes(count, size=(128, 96), seed=0):
    """Two long fruit and a round leaf on a blotchy ground."""
    rng, scenes = np.random.default_rng(seed), []
    for index in range(count):
        image = cv2.resize(rng.integers(80, 130, (6, 8, 3), np.uint8), size, interpolation=cv2.INTER_CUBIC)
        polygons = []
        for slot, name in enumerate(rng.permutation(NAMES).tolist()):
            axes = (0.1, 0.14) if name == "leaf" else (rng.uniform(0.06, 0.09), rng.uniform(0.22, 0.36))
            centre = np.multiply(((slot + 0.5) / 3, rng.uniform(0.4, 0.6)), size).astype(int).tolist()
            points = (
                cv2.ellipse2Poly(
                    centre,
                    np.multiply(axes, size).astype(int).tolist(),
                    int(rng.integers(-15, 15)),
                    0,
                    359,
                    30,
                )
                + 0.25
            )
            image[to_pixels(from_polygons([points], *size[::-1]))] = COLORS[name]
            polygons.append((name, points))
        scenes.append(Scene(f"IMG_{index:04d}", image, polygons))
    return scenes


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def write_labelme(folder, scenes, boxes=False):
    for scene in scenes:
        shapes = [
            {
                "label": name,
                "points": points.tolist(),
                "group_id": None,
                "shape_type": "rectangle" if boxes else "polygon",
            }
            for name, points in (scene.boxes if boxes else scene.polygons)
        ]
        width, height = scene.size.tolist()
        content = {
            "shapes": shapes,
            "imagePath": f"..\\photos\\{scene.name}.png",
            "imageHeight": height,
            "imageWidth": width,
        }
        save(folder / f"{scene.name}.json", json.dumps(content, indent=2))
        save(folder / f"{scene.name}.png", png(scene.image))
    return folder


def write_yolo(folder, scenes, boxes=False):
    """In Roboflow's layout."""
    save(folder / "data.yaml", f"train: ../train/images\nnc: 3\nnames: {NAMES}\n")
    save(folder / "README.roboflow.txt", "Exported via roboflow.com")
    for index, scene in enumerate(scenes):
        rows = (
            [(name, np.array([box.mean(0), box[1] - box[0]])) for name, box in scene.boxes]
            if boxes
            else scene.polygons
        )
        lines = [
            f"{NAMES.index(name)} " + " ".join(f"{x:.6f}" for x in (points / scene.size).ravel())
            for name, points in rows
        ]
        part = folder / ("train", "valid")[index % 2]
        save(part / "labels" / f"{scene.name}.txt", "\ufeff" + "\r\n".join(lines) + "\r\n\r\n")
        save(part / "images" / f"{scene.name}.png", png(scene.image))
    return folder


def write_coco(folder, scenes, boxes=False):
    images, annotations = [], []
    for index, scene in enumerate(scenes):
        save(folder / "photos" / f"{scene.name}.png", png(scene.image))
        images.append(
            {
                "id": index,
                "file_name": f"{scene.name}.png",
                "width": int(scene.size[0]),
                "height": int(scene.size[1]),
            }
        )
        for (name, points), (_, box) in reversed(list(zip(scene.polygons, scene.boxes, strict=True))):
            shape = {
                "bbox": [*box[0], *(box[1] - box[0])],
                "segmentation": [] if boxes else [points.ravel().tolist()],
            }
            annotations.append(
                {"id": len(annotations), "image_id": index, "category_id": NAMES.index(name) + 1, **shape}
            )
    categories = [{"id": number, "name": name} for number, name in enumerate(["unused parent", *NAMES])]
    content = {"images": images, "annotations": annotations, "categories": categories}
    save(folder / "annotations" / "instances.json", json.dumps(content, indent=1))
    return folder


def write_voc(folder, scenes, boxes=True):
    for scene in scenes:
        objects = "".join(
            f"<object><name>{name}</name><difficult>0</difficult><bndbox>"
            + "".join(
                f"<{tag}>{x}</{tag}>"
                for tag, x in zip(("xmin", "ymin", "xmax", "ymax"), box.ravel(), strict=True)
            )
            + "</bndbox></object>\n"
            for name, box in scene.boxes
        )
        size = f"<size><width>{scene.size[0]}</width><height>{scene.size[1]}</height></size>"
        save(
            folder / "Annotations" / f"{scene.name}.xml",
            f"<annotation>\n<filename>old.jpg</filename>{size}\n{objects}</annotation>",
        )
        save(folder / "JPEGImages" / f"{scene.name}.png", png(scene.image))
    return folder


def write_rgbd(folder, scenes):
    for scene in scenes:
        ids = np.zeros(scene.image.shape[:2], np.uint8)
        for number, (_, points) in enumerate(scene.polygons, start=1):
            ids[to_pixels(from_polygons([points], *ids.shape))] = number
        save(folder / f"{scene.name}_color.png", png(scene.image))
        save(folder / f"{scene.name}_mask.png", png(ids))
    return folder

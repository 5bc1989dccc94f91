"""A row map for other programs: a table, and a mesh."""

import csv
from collections.abc import Iterable
from io import TextIOWrapper
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from gourd_perception.errors import GourdError
from gourd_perception.fruit import Fruit
from gourd_perception.report.overlay import DECISION_COLORS
from gourd_perception.report.records import fruit_record
from gourd_perception.saving import replacing
from gourd_perception.tubes import grid_triangles, tubes

COLUMNS = (
    *("id", "x_m", "y_m", "z_m", "decision", "reason_code", "stage", "stage_confidence", "grade"),
    *("length_m", "length_std_m", "length_is_lower_bound", "diameter_m", "diameter_std_m"),
    *("curvature_per_m", "mass_kg", "views", "failures", "last_seen"),
)
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
MESH_SIDES = 16


def write_csv(path: Path, fruits: Iterable[Fruit]) -> None:
    # With a byte-order mark, which spreadsheets need to read UTF-8.
    with replacing(path) as file:
        text = TextIOWrapper(file, encoding="utf-8-sig", newline="")
        writer = csv.writer(text)
        writer.writerow(COLUMNS)
        for fruit in fruits:
            record = fruit_record(fruit, with_outline=False)
            record |= dict(zip(("x_m", "y_m", "z_m"), record["position_m"] or [None] * 3, strict=True))
            writer.writerow(_cell(record[name]) for name in COLUMNS)
        text.detach()


def _cell(value: object) -> object:
    """Users name the stages and grades, and a spreadsheet must not run them."""
    if isinstance(value, str) and value.startswith(FORMULA_STARTS):
        return f"'{value}"
    return round(value, 5) if isinstance(value, float) else value


def write_ply(path: Path, fruits: Iterable[Fruit]) -> None:
    """One closed body for each measured fruit, in its decision's colour."""
    import open3d

    vertices, triangles, colors, count = [], [], [], 0
    for fruit in fruits:
        if fruit.shape:
            radii = np.pad(fruit.shape.radii_m[1:-1], 1)
            body = tubes(fruit.shape.centreline_m[None], radii[:, None], MESH_SIDES)[0]
            vertices.append(body.reshape(-1, 3))
            triangles.append(grid_triangles(*body.shape[:2]) + count)
            colors.append(np.tile(DECISION_COLORS[fruit.verdict.decision], (len(vertices[-1]), 1)) / 255)
            count += len(vertices[-1])
    if not vertices:
        raise GourdError("the map has no measured fruit, so there is no mesh")
    vectors = open3d.utility.Vector3dVector
    mesh = open3d.geometry.TriangleMesh(
        vectors(np.vstack(vertices)), open3d.utility.Vector3iVector(np.vstack(triangles))
    )
    mesh.vertex_colors = vectors(np.vstack(colors))
    # Open3D goes by the suffix, and does not raise if it cannot write.
    with TemporaryDirectory() as scratch, replacing(path) as file:
        open3d.io.write_triangle_mesh(f"{scratch}/row.ply", mesh.compute_vertex_normals())
        file.write(Path(scratch, "row.ply").read_bytes())

"""Temporary OBJ files, through which PyBullet loads the meshes that trimesh has read."""

import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from bpe_ros.core.arrays import Array, hash_arrays


def write_temporary_obj(objects: Sequence[Array]) -> str:
    """Write each (triangles, 3, 3) array as an object, and return the file's path.

    The file is deleted at process exit. Its name is a hash, because PyBullet caches by name.
    """
    triangle_counts = np.array([len(triangles) for triangles in objects])
    path = Path(_get_temporary_directory().name, f"{hash_arrays(triangle_counts, *objects)}.obj")
    if not path.exists():
        lines = []
        vertex_count = 0
        for index, triangles in enumerate(objects):
            vertices, indices = np.unique(triangles.reshape(-1, 3), axis=0, return_inverse=True)
            faces = 1 + vertex_count + indices.reshape(-1, 3)  # OBJ indices start at 1
            lines.append(f"o part_{index}")
            lines += [f"v {x} {y} {z}" for x, y, z in vertices.tolist()]
            lines += ["f {} {} {}".format(*face) for face in faces.tolist()]
            vertex_count += len(vertices)
        path.write_text("\n".join(lines) + "\n")
    return str(path)


@cache
def _get_temporary_directory() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory()

"""Reads the triangles of STL, OBJ, PLY and COLLADA files with trimesh."""

import io
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.robot.transforms import transform_points

MESH_SUFFIXES = (".stl", ".obj", ".ply", ".dae")
MAX_MESH_BYTES = 64 * 2**20
MAX_MESH_TRIANGLES = 200_000

# COLLADA elements without geometry. Exporters often leave broken references in them.
COLLADA_APPEARANCE_TAGS = frozenset(
    (
        "bind_material",
        "instance_camera",
        "instance_light",
        "library_animations",
        "library_cameras",
        "library_effects",
        "library_images",
        "library_lights",
        "library_materials",
    )
)
# COLLADA geometry that trimesh omits without an error: skinned meshes and polygons with holes.
COLLADA_UNSUPPORTED_TAGS = frozenset(("instance_controller", "ph"))


def find_mesh(filename: str) -> Path:
    """Return the path of a mesh that `read_urdf` has resolved, if its type and size are valid."""
    path = Path(filename)
    if not path.is_absolute() or not path.is_file():
        raise BpeError(f"cannot read {filename}: the file was not found")
    if path.suffix.lower() not in MESH_SUFFIXES:
        raise BpeError(f"cannot read {filename}: the mesh formats are {', '.join(MESH_SUFFIXES)}")
    if path.stat().st_size > MAX_MESH_BYTES:
        raise BpeError(f"{filename} is over the {MAX_MESH_BYTES // 2**20} MiB limit of a mesh")
    return path


def read_mesh(path: Path) -> list[Array]:
    """Return the (triangles, 3, 3) vertices of each object in a mesh file.

    A COLLADA file's node transforms and `<unit>` are applied, and its `<up_axis>` is not, as in
    RViz. Raises `BpeError` if any geometry in the file cannot be read.
    """
    try:
        objects = _load_objects(path.read_bytes(), path.suffix.lower())
    except Exception as error:  # trimesh and pycollada raise many types for a malformed file
        cause = " ".join(str(error).split()) or type(error).__name__
        raise BpeError(f"cannot read {path}: {cause}") from None
    if not objects:
        raise BpeError(f"cannot read {path}: the file contains no triangles, or is truncated")
    if not all(np.isfinite(triangles).all() for triangles in objects):
        raise BpeError(f"cannot read {path}: a vertex is not finite")
    return objects


def _load_objects(file_contents: bytes, suffix: str) -> list[Array]:
    import trimesh

    unit_length = 1.0
    if suffix == ".dae":
        file_contents, unit_length = _extract_collada_geometry(file_contents)
    scene = trimesh.load_scene(
        io.BytesIO(file_contents),
        file_type=suffix[1:],
        process=False,
        ignore_broken=False,
        skip_materials=True,
        group_material=False,
        split_objects=True,
    )
    objects = []
    triangle_count = 0
    for node in scene.graph.nodes_geometry:
        transform, geometry_name = scene.graph[node]
        geometry = scene.geometry[geometry_name]
        if not isinstance(geometry, trimesh.Trimesh) or not len(geometry.faces):
            continue  # points and lines have no surface
        triangle_count += len(geometry.faces)
        if triangle_count > MAX_MESH_TRIANGLES:
            raise ValueError(f"the mesh is over the limit of {MAX_MESH_TRIANGLES:,} triangles")
        triangles = transform_points(transform, np.asarray(geometry.triangles))
        objects.append(unit_length * triangles)
    # An ASCII STL file has one "outer loop" for each facet.
    if suffix == ".stl" and triangle_count < file_contents.lower().count(b"outer loop"):
        raise ValueError("the file is truncated, or a facet is malformed")
    return objects


def _extract_collada_geometry(file_contents: bytes) -> tuple[bytes, float]:
    """Return a COLLADA document without its appearance elements, and its unit in meters."""
    root = ElementTree.fromstring(file_contents)
    for parent in list(root.iter()):
        for child in list(parent):
            tag = child.tag.rpartition("}")[2]  # without the XML namespace
            if tag in COLLADA_UNSUPPORTED_TAGS:
                raise ValueError(f"<{tag}> is not supported; export the mesh as plain triangles")
            if tag in COLLADA_APPEARANCE_TAGS:
                parent.remove(child)
    unit_element = root.find("{*}asset/{*}unit[@meter]")
    unit_length = 1.0 if unit_element is None else float(unit_element.attrib["meter"])
    if not unit_length > 0:
        raise ValueError(f"the <unit> of {unit_length:g} m is not positive")
    return ElementTree.tostring(root), unit_length

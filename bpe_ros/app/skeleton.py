"""A line drawing of a preview's episodes: the robot's bones, its objects and the floor.

Line segments have the shape (..., 2, 3), and are in the world frame, in m.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bpe_ros.app.keyframes import Keyframes, sample_keyframes
from bpe_ros.core.arrays import Array
from bpe_ros.robot.collision.convex import UNIT_CUBE_CORNERS, create_primitive
from bpe_ros.robot.model import RobotModel
from bpe_ros.robot.scene import Scene
from bpe_ros.robot.scene_object import replace_meshes_with_boxes
from bpe_ros.robot.transforms import transform_points
from bpe_ros.robot.urdf.elements import Shape
from bpe_ros.storage.preview import EpisodePreview

TransformFunction = Callable[[str], Array]
"""Maps the name of a link or an object to its (episodes, frames, 4, 4) world transforms."""

MAX_OBJECT_SIZE_RATIO = 3.0  # relative to the robot's reach; a larger object is not drawn
MIN_EXTENT_M = 0.05
PLANAR_TOLERANCE = 0.02  # relative to the extent
NORMAL_AXIS_PRIORITY = (1, 0, 2)  # y, x, z: resolves a tie, so that a side view is preferred
BOX_SIZE_DECIMAL_COUNT = 6  # sizes in m that agree to this many decimals are tied
FLOOR_HALF_WIDTH = 0.6  # relative to the extent
FLOOR_LINE_COUNT = 7  # in each direction
CIRCLE_SEGMENT_COUNT = 12
CYLINDER_SIDE_LINE_COUNT = 4


@dataclass(frozen=True, eq=False)
class Skeleton:
    """The lines of each frame of each episode.

    Attributes:
        bones: (episodes, frames, bones, 2, 3) a segment for each joint, and for each leaf link.
        strings: (episodes, frames, strings, 2, 3) a segment for each string that holds an object.
        outlines: (episodes, frames, edges, 2, 3) the wireframe of each drawn object, by name.
        trails: (episodes, frames, 3) the path of the last free body, or else of the robot's tip.
        floor: (lines, 2, 3) a grid at z = 0. It is empty if a fixed-base robot moves below z = 0.
        visible_points: (points, 3) the points that the view must contain.
        extent_m: the longest side of the bounding box of `visible_points`.
        normal_axis: the index of the axis along which nothing moves, if there is one.
    """

    keyframes: Keyframes
    bones: Array
    strings: Array
    outlines: dict[str, Array]
    trails: Array
    floor: Array
    visible_points: Array
    extent_m: float
    normal_axis: int | None


def create_skeleton(preview: EpisodePreview) -> Skeleton:
    """Return the line drawing of the episodes of `preview`."""
    scene = preview.scene
    keyframes = sample_keyframes(preview)
    compute_transform = partial(
        scene.compute_transform, position=keyframes.positions, poses=keyframes.poses
    )
    bones = _compute_bones(scene.model, compute_transform)
    if scene.free_body_names:
        trails = compute_transform(scene.free_body_names[-1])[..., :3, 3]
    else:
        trails = _select_tip_trails(bones, preview.markers)

    robot_points = np.concatenate([bones.reshape(-1, 3), preview.markers])
    reach = np.ptp(robot_points, axis=0).max()
    outlines = _compute_outlines(scene, compute_transform, MAX_OBJECT_SIZE_RATIO * reach)
    object_points = [outline[-1].reshape(-1, 3) for outline in outlines.values()]
    visible_points = np.vstack([robot_points, *object_points])

    lower = visible_points.min(axis=0)
    upper = visible_points.max(axis=0)
    extent = max(float((upper - lower).max()), MIN_EXTENT_M)
    floor = np.empty((0, 2, 3))
    if scene.is_floating or lower[2] > -PLANAR_TOLERANCE * extent:
        floor = _create_floor_grid((lower + upper) / 2, extent)
    return Skeleton(
        keyframes=keyframes,
        bones=bones,
        strings=_compute_strings(scene, compute_transform),
        outlines=outlines,
        trails=trails,
        floor=floor,
        visible_points=visible_points,
        extent_m=extent,
        normal_axis=_find_normal_axis(upper - lower, extent),
    )


def _compute_bones(model: RobotModel, compute_transform: TransformFunction) -> Array:
    joints = model.parent_joints.values()
    transforms = {name: compute_transform(name) for name in (model.root_link, *model.parent_joints)}
    origins = {name: transform[..., :3, 3] for name, transform in transforms.items()}
    bones = []
    for joint in joints:
        is_rail = joint.parent == model.root_link and joint.is_prismatic
        if not is_rail:
            bones.append((origins[joint.parent], origins[joint.child]))
    leaf_names = set(model.parent_joints) - {joint.parent for joint in joints}
    for name in sorted(leaf_names):
        # A uniform link ends at twice the distance of its center of mass.
        local_endpoint = np.append(2 * model.links[name].center_of_mass, 1)
        bones.append((origins[name], (transforms[name] @ local_endpoint)[..., :3]))
    return np.moveaxis(np.array(bones), (0, 1), (-3, -2))  # to (episodes, frames, bones, 2, 3)


def _select_tip_trails(bones: Array, markers: Array) -> Array:
    """Return the path of the bone end that gets nearest to the first marker, or moves farthest."""
    endpoints = bones[:, :, :, 1]
    if len(markers):
        distances = np.linalg.norm(endpoints[-1] - markers[0], axis=-1).min(axis=0)
        return endpoints[:, :, distances.argmin()]
    path_lengths = np.linalg.norm(np.diff(endpoints, axis=1), axis=-1).sum(axis=(0, 1))
    return endpoints[:, :, path_lengths.argmax()]


def _compute_strings(scene: Scene, compute_transform: TransformFunction) -> Array:
    batch_shape = compute_transform(scene.model.root_link).shape[:2]
    strings = [np.empty((*batch_shape, 0, 2, 3))]
    for name, scene_object in scene.objects.items():
        if not scene_object.settings.string:
            continue
        anchor = scene_object.mount_transform
        if scene_object.settings.link:
            anchor = compute_transform(scene_object.settings.link) @ anchor
        end_transforms = np.stack(np.broadcast_arrays(anchor, compute_transform(name)), axis=2)
        strings.append(end_transforms[:, :, None, :, :3, 3])
    return np.concatenate(strings, axis=2)


def _compute_outlines(
    scene: Scene, compute_transform: TransformFunction, max_size: float
) -> dict[str, Array]:
    outlines = {}
    for name, scene_object in scene.objects.items():
        edges = _create_wireframe(scene_object.shapes)
        if edges.size and np.ptp(edges, axis=(0, 1)).max() < max_size:
            transforms = compute_transform(name)[:, :, None, None]
            rotated_edges = (transforms[..., :3, :3] @ edges[..., None])[..., 0]
            outlines[name] = rotated_edges + transforms[..., :3, 3]
    return outlines


def _create_wireframe(shapes: list[Shape]) -> Array:
    """Return (edges, 2, 3) segments in the object's frame. A mesh is drawn as bounding boxes."""
    edges = [np.empty((0, 2, 3))]
    for shape in replace_meshes_with_boxes(shapes):
        box = create_primitive(replace(shape, origin=np.eye(4))).compute_bounding_box()
        local_edges = _create_unit_wireframe(shape.kind) * (box.upper - box.lower)
        edges.append(transform_points(shape.origin, local_edges))
    return np.concatenate(edges)


def _create_unit_wireframe(shape_kind: str) -> Array:
    """Return the (edges, 2, 3) segments of a sphere, a cylinder or else a box, of unit size."""
    indices = np.arange(CIRCLE_SEGMENT_COUNT)[:, None] + [0, 1]
    angles = 2 * np.pi / CIRCLE_SEGMENT_COUNT * indices
    circle = np.stack([np.cos(angles), np.sin(angles), np.zeros_like(angles)], axis=-1) / 2
    if shape_kind == "sphere":
        return np.concatenate([np.roll(circle, shift, axis=-1) for shift in range(3)])
    if shape_kind == "cylinder":
        bottom = circle - [0, 0, 0.5]
        top = circle + np.array([0, 0, 0.5])
        stride = CIRCLE_SEGMENT_COUNT // CYLINDER_SIDE_LINE_COUNT
        sides = np.stack([bottom[::stride, 0], top[::stride, 0]], axis=1)
        return np.concatenate([bottom, top, sides])
    # The corners of an edge differ in exactly one coordinate.
    corner_pairs = itertools.combinations(UNIT_CUBE_CORNERS, 2)
    return np.array([(start, end) for start, end in corner_pairs if (start != end).sum() == 1])


def _create_floor_grid(center: Array, extent: float) -> Array:
    offsets = np.linspace(-FLOOR_HALF_WIDTH, FLOOR_HALF_WIDTH, FLOOR_LINE_COUNT) * extent
    lines_along_y = [[(x, offsets[0], 0), (x, offsets[-1], 0)] for x in offsets]
    lines_along_x = [[(offsets[0], y, 0), (offsets[-1], y, 0)] for y in offsets]
    return center * (1, 1, 0) + np.array([*lines_along_y, *lines_along_x])


def _find_normal_axis(box_size: Array, extent: float) -> int | None:
    axis = min(
        NORMAL_AXIS_PRIORITY,
        key=lambda index: round(float(box_size[index]), BOX_SIZE_DECIMAL_COUNT),
    )
    return axis if box_size[axis] < PLANAR_TOLERANCE * extent else None

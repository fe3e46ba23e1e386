"""Detects a collision mesh in the wrong unit, by comparing its size with the robot's."""

from collections.abc import Sequence

import numpy as np

from bpe_ros.core.errors import BpeError
from bpe_ros.robot.collision.config import MeshSizeConfig
from bpe_ros.robot.collision.mesh import Solid
from bpe_ros.robot.model import RobotModel
from bpe_ros.robot.urdf.elements import Shape


def estimate_robot_size(model: RobotModel, config: MeshSizeConfig) -> float:
    """Return the length in m of the longest chain of links, without reading any mesh.

    A link is assumed to extend to twice its center of mass.
    """
    chain_lengths = {model.root_link: 0.0}
    robot_size = config.min_robot_size_m
    for link_name, joint in model.parent_joints.items():
        chain_length = chain_lengths[joint.parent]
        is_mounted_on_base = model.tree.link_attachments[joint.parent].body_index == 0
        if not is_mounted_on_base:  # otherwise the origin only positions the robot in the world
            chain_length += float(np.linalg.norm(joint.origin[:3, 3]))
        travel = joint.upper_stop - joint.lower_stop
        if joint.is_prismatic and travel <= config.max_travel_m:
            chain_length += travel
        chain_lengths[link_name] = chain_length
        if model.tree.link_attachments[link_name].body_index != 0:
            link_size = 2 * float(np.linalg.norm(model.links[link_name].center_of_mass))
            robot_size = max(robot_size, chain_length + link_size)
    return robot_size


def validate_mesh_size(
    mesh: Shape,
    solids: Sequence[Solid],
    robot_size: float,
    is_moving_link: bool,
    config: MeshSizeConfig,
) -> None:
    """Raise `BpeError` if `mesh`, which consists of `solids`, is probably in the wrong unit.

    Args:
        robot_size: the result of `estimate_robot_size`, in m.
        is_moving_link: False for an object, and for a link that is fixed in the world.
    """
    points = np.concatenate([solid.hull.points for solid in solids])
    size = np.ptp(points, axis=0).max()
    symptom = f"{mesh.filename} measures {size:.3g} m, and the robot about {robot_size:.2g} m"
    confirmation = 'If that size is correct, confirm it with scale="1 1 1"'

    cause = 'It is probably in millimeters: set scale="0.001 0.001 0.001" on its <mesh>'
    if is_moving_link and size > config.max_confirmed_link_ratio * robot_size:
        raise BpeError(f"{symptom}. {cause}")
    if not mesh.has_explicit_scale and size > config.max_size_ratio * robot_size:
        raise BpeError(f"{symptom}. {cause}. {confirmation}")

    min_size = config.min_size_ratio * robot_size
    if not is_moving_link:
        min_size = max(min_size, config.min_object_size_m)
    if size >= min_size:
        return
    scale = abs(mesh.size).max()
    if scale < 1:
        raise BpeError(
            f"{symptom}. It is probably in meters already: remove the scale of {scale:g} from its "
            "<mesh>. If that size is correct, replace the mesh with a <box> or a <sphere>"
        )
    if not mesh.has_explicit_scale:
        raise BpeError(
            f"{symptom}. It was probably converted to meters twice: "
            f'set scale="1000 1000 1000" on its <mesh>. {confirmation}'
        )

"""Matches the joints of a trajectory file with those of the robot."""

from dataclasses import replace

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.recordings.series import JointSeries
from bpe_ros.recordings.unwrapping import unwrap_angles
from bpe_ros.references.points import JointPoints, ToolPoints
from bpe_ros.robot.model import RobotModel


def list_movable_joints(model: RobotModel) -> tuple[str, ...]:
    """Return the name of every movable joint of the URDF, whether it is driven or not."""
    return tuple(joint.name for joint in model.parent_joints.values() if joint.is_movable)


def select_driven_joints(
    points: JointPoints | ToolPoints, model: RobotModel, tool: str | None
) -> list[str]:
    """Return the default of the setting `joints`: those of the file, or those that move `tool`.

    Args:
        model: the robot with every joint driven that can be. The result is in its order.
    """
    if isinstance(points, JointPoints):
        _validate_names(points, model)
        used_names = set(points.joint_names)
    else:
        ancestors = model.find_ancestor_joints(tool or "")
        couplings = [model.couplings.get(joint.name) for joint in ancestors]
        used_names = {
            model.joint_names[coupling.index]
            for coupling in couplings
            if coupling and coupling.ratio
        }
    driven_names = [name for name in model.driven_joint_names if name in used_names]
    if not driven_names:
        raise BpeError(f"the trajectory moves none of {', '.join(model.driven_joint_names)}")
    return driven_names


def align_joints(
    points: JointPoints, model: RobotModel, home: Array, stationary_tolerance: float
) -> JointPoints:
    """Return the points of the driven joints in the robot's order, with continuous angles.

    Args:
        home: (joints,) a log's continuous joints start within half a turn of this position.
        stationary_tolerance: the range within which a joint counts as still, in rad or m.

    Raises:
        BpeError: if a driven joint is missing, or the file needs a joint that is not driven.
    """
    _validate_names(points, model)
    driven_names = model.driven_joint_names
    missing_names = [name for name in driven_names if name not in points.joint_names]
    if missing_names:
        raise BpeError(
            f"the trajectory lacks {', '.join(missing_names)}, which the setting joints lists; "
            f"it has {', '.join(points.joint_names)}"
        )
    other_names = [name for name in points.joint_names if name not in driven_names]
    if other_names:
        _validate_undriven_joints(points, other_names, model, stationary_tolerance)
        points = points.add_notes(f"Skipped {', '.join(other_names)}: not among the driven joints.")
    indices = [points.joint_names.index(name) for name in driven_names]
    points = replace(
        points,
        joint_names=driven_names,
        position=points.position[:, indices],
        velocity=None if points.velocity is None else points.velocity[:, indices],
        acceleration=None if points.acceleration is None else points.acceleration[:, indices],
    )
    if not points.may_wrap:
        return points
    missing = np.full_like(points.position, np.nan)
    series = JointSeries(np.arange(float(len(missing))), points.position, missing, missing, missing)
    limits = model.limits.select_first_joints(model.driven_count)
    series = unwrap_angles(series, limits, reference_position=home)
    return replace(points, position=series.position).add_notes(*series.repairs)


def _validate_names(points: JointPoints, model: RobotModel) -> None:
    movable_names = list_movable_joints(model)
    unknown_names = [name for name in points.joint_names if name not in movable_names]
    if unknown_names:
        raise BpeError(
            f"the trajectory is for other joints: the URDF has no movable joint "
            f"{', '.join(unknown_names)}; it has {', '.join(movable_names)}"
        )


def _validate_undriven_joints(
    points: JointPoints, names: list[str], model: RobotModel, tolerance: float
) -> None:
    """A passive or mimic joint follows the others. Any other joint is locked, and must be still."""
    supporting_names = {joint.name for joint in model.find_supporting_joints()}
    for name in names:
        if name in model.couplings:
            continue
        position = points.position[:, points.joint_names.index(name)]
        if np.ptp(position) > tolerance:
            raise BpeError(
                f"the trajectory moves {name}, which is not driven; add it to the setting joints, "
                "or remove it from the file"
            )
        if name in supporting_names and abs(position).max() > tolerance:
            raise BpeError(
                f"the trajectory has {name} at {position[0]:g}, but a joint that is not driven "
                "stays at 0; add it to the setting joints"
            )

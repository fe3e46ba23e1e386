"""Applies limits that are specified by joint name to the joints of a model."""

from collections.abc import Mapping

import numpy as np

from bpe_ros.core.errors import BpeError
from bpe_ros.robot.limits import LIMIT_FIELDS, JointLimits
from bpe_ros.robot.model import RobotModel
from bpe_ros.robot.tree import JointCoupling


def apply_joint_bounds(
    model: RobotModel,
    limits: JointLimits,
    joint_bounds: Mapping[str, Mapping[str, float]],
    source_name: str,
) -> JointLimits:
    """Return `limits` tightened by each named joint's values for the `LIMIT_FIELDS`.

    A mimic joint's bounds apply to its leader, which is the joint that it follows. A locked joint's
    bounds have no effect. `source_name` identifies the file in an error message.
    """
    for joint_name, bounds in joint_bounds.items():
        coupling = model.couplings.get(joint_name)
        if coupling is None or not coupling.ratio:
            continue
        if joint_name not in model.joint_names:
            bounds = _convert_to_leader_bounds(bounds, coupling)
        index = coupling.index
        bound_arrays = {name: np.full(model.joint_count, np.nan) for name in LIMIT_FIELDS}
        for field_name, value in bounds.items():
            bound_arrays[field_name][index] = value
        tightened_limits = limits.tighten_bounds(**bound_arrays)
        had_range = limits.lower[index] < limits.upper[index]
        if had_range and not tightened_limits.lower[index] < tightened_limits.upper[index]:
            raise BpeError(
                f"the position limits of {joint_name} in {source_name} leave "
                f"{model.joint_names[index]} no part of its range of {limits.format_range(index)}"
            )
        limits = tightened_limits
    return limits


def collect_mimic_bounds(model: RobotModel) -> dict[str, dict[str, float]]:
    """Return the URDF's bounds for each joint that moves by following another."""
    mimic_bounds = {}
    for joint in model.parent_joints.values():
        if joint.name in model.couplings and joint.name not in model.joint_names:
            bounds = dict(joint.bounds)
            if bounds["lower"] == bounds["upper"]:  # the URDF specifies no range
                del bounds["lower"]
                del bounds["upper"]
            mimic_bounds[joint.name] = bounds
    return mimic_bounds


def _convert_to_leader_bounds(
    bounds: Mapping[str, float], coupling: JointCoupling
) -> dict[str, float]:
    """Return a mimic joint's `bounds` for its leader. A mimic joint has no drive or effort."""
    converted_lower = (bounds.get("lower", -np.inf) - coupling.offset) / coupling.ratio
    converted_upper = (bounds.get("upper", np.inf) - coupling.offset) / coupling.ratio
    if coupling.ratio > 0:
        leader_bounds = {"lower": converted_lower, "upper": converted_upper}
    else:
        leader_bounds = {"lower": converted_upper, "upper": converted_lower}
    for field_name in bounds.keys() & {"speed", "acceleration", "jerk"}:
        leader_bounds[field_name] = bounds[field_name] / abs(coupling.ratio)
    return leader_bounds

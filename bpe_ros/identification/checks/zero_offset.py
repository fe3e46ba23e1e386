"""Estimates the offset between a recorded joint's zero position and the URDF's zero position."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from bpe_ros.identification.checks.faults import FitFault, FitFaultCode
from bpe_ros.robot.model import RobotModel

OffsetCost = Callable[[int, float], float]
"""The cost of the torque fit, given a joint's index and an offset that is added to its position."""


@dataclass(frozen=True)
class ZeroOffsetConfig:
    """Hyperparameters of the offset search. A value in rad is scaled by the joint's `unit_scale`.

    Attributes:
        grid_offsets_rad: the candidate offsets, in ascending order. The interior offsets are
            evaluated for every joint, and the neighbors of the best offset bound the refinement.
        refined_joint_count: the number of joints that are refined, in order of lowest grid cost.
        min_grid_advantage: the minimum cost decrease on the grid for a joint to be refined.
        tolerance_rad: the absolute tolerance of the refined offset.
        min_offset_rad: the smallest offset that is not attributed to assembly tolerances.
        parameter_cost: the penalty for fitting the offset, as one more parameter.
    """

    grid_offsets_rad: tuple[float, ...] = (-np.pi, -1.5, -0.45, -0.08, 0.08, 0.45, 1.5, np.pi)
    refined_joint_count: int = 2
    min_grid_advantage: float = 0.5
    tolerance_rad: float = 0.01
    min_offset_rad: float = 0.04
    parameter_cost: float = 2.0


DEFAULT_ZERO_OFFSET_CONFIG = ZeroOffsetConfig()


@dataclass(frozen=True)
class ZeroOffset:
    """An `offset` in rad or m that is added to one joint's positions, and the resulting cost."""

    joint_index: int
    offset: float
    cost: float


def estimate_zero_offset(
    model: RobotModel,
    compute_cost: OffsetCost,
    baseline_cost: float,
    config: ZeroOffsetConfig = DEFAULT_ZERO_OFFSET_CONFIG,
) -> ZeroOffset | None:
    """Return the offset of lowest cost, or None if no significant offset lowers the cost."""
    unit_scales = model.limits.unit_scale
    grids = np.outer(unit_scales, config.grid_offsets_rad)
    grid_costs = np.full(grids.shape, np.inf)
    for joint_index, grid in enumerate(grids):
        grid_costs[joint_index, 1:-1] = [
            compute_cost(joint_index, grid_offset) for grid_offset in grid[1:-1]
        ]

    estimates = []
    for joint_index in grid_costs.min(axis=1).argsort()[: config.refined_joint_count].tolist():
        if grid_costs[joint_index].min() > baseline_cost - config.min_grid_advantage:
            break
        grid_index = grid_costs[joint_index].argmin()
        minimum = minimize_scalar(
            lambda offset, index=joint_index: compute_cost(index, offset),
            bounds=(grids[joint_index, grid_index - 1], grids[joint_index, grid_index + 1]),
            method="bounded",
            options={"xatol": config.tolerance_rad * unit_scales[joint_index]},
        )
        cost = float(minimum.fun) + config.parameter_cost
        estimates.append(ZeroOffset(joint_index=joint_index, offset=float(minimum.x), cost=cost))
    if not estimates:
        return None
    best_estimate = min(estimates, key=lambda estimate: estimate.cost)
    if abs(best_estimate.offset) < config.min_offset_rad * unit_scales[best_estimate.joint_index]:
        return None
    return best_estimate


def create_zero_offset_fault(model: RobotModel, estimate: ZeroOffset) -> FitFault:
    """Return the fault that names the joint and its correction."""
    joint = model.joints[estimate.joint_index]
    unit = "m" if joint.is_prismatic else "rad"
    return FitFault(
        FitFaultCode.ZERO_OFFSET,
        f"the zero of {joint.name} probably differs from the URDF's: the efforts match best if "
        f"{estimate.offset:+.2g} {unit} is added to its positions; calibrate the joint, or correct "
        "its <origin> in the URDF",
    )

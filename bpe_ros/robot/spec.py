"""The specification of a robot, which simulation and the safety monitor share."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from bpe_ros.core.arrays import Array, Mask
from bpe_ros.core.faults import Fault
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.robot.corridor import Corridor
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.robot.joint_trajectory import JointTrajectory, create_spline_trajectory
from bpe_ros.robot.limits import DIVERGENCE_FAULT, JointLimits
from bpe_ros.robot.model import RobotModel
from bpe_ros.robot.rigid_body import RigidBodyDynamics
from bpe_ros.robot.scene import Scene
from bpe_ros.robot.tool import find_tool_link
from bpe_ros.robot.trajectory_check import VIOLATION_CONTEXT, check_trajectory_limits

STANDARD_GRAVITY_M_S2 = 9.81
MAX_PHYSICS_STEP_S = 0.0025
MAX_FLOATING_PHYSICS_STEP_S = 0.005

EpisodeFaults = dict[tuple[int, ...], Fault]
"""Faults by the index of their episode in a batch."""


class CommandProperties(Protocol):
    """The properties of a command interface that a `RobotSpec` reads."""

    @property
    def is_streamed(self) -> bool:
        """Whether a command is sent every period, rather than a whole joint trajectory."""

    @property
    def has_servo(self) -> bool:
        """Whether the robot's controller holds a joint, rather than applying a commanded effort."""

    @property
    def default_lag_s(self) -> float:
        """The time constant of the servo, until it is identified."""


@dataclass(frozen=True, eq=False)
class RobotSpec[Interface: CommandProperties]:
    """A robot, its scene and how it is commanded. Variants are made with `dataclasses.replace`.

    Attributes:
        home: (joints,) the position at rest between episodes.
        control_period: the time between two commands, in s.
        gravity: the gravitational acceleration, in m/s².
        substep_count: the number of physics steps in a control period.
        enforces_limits: whether simulated commands are limited and delayed, and simulated episodes
            are checked, as on a robot. It is False for a benchmark whose physics is prescribed.
        max_simulated_speed: the magnitude at which simulation clips every joint's velocity.
        default_latency_s: the default command delay, which is capped at `control_period`. Without a
            delay, learned gains grow until a real robot oscillates.
        default_dynamics_override: the parameters that replace `default_dynamics`, as after system
            identification.
        nominal_dynamics_override: the parameters that replace only `nominal_dynamics`, as for a
            payload that the robot's controller does not model.
        tool: the setting `tool`. See `tool_link`.
        corridor: the region in which an episode's planned path must stay, if there is one.
    """

    model: RobotModel
    scene: Scene
    home: Array
    command_interface: Interface
    control_period: float
    gravity: float = STANDARD_GRAVITY_M_S2
    substep_count: int = 1
    enforces_limits: bool = True
    max_simulated_speed: float = math.inf
    default_latency_s: float = 0.01
    default_dynamics_override: DynamicsParameters | None = None
    nominal_dynamics_override: DynamicsParameters | None = None
    tool: str | None = None
    corridor: Corridor | None = None

    @property
    def joint_names(self) -> tuple[str, ...]:
        """The driven joints, followed by the passive joints."""
        return self.model.joint_names

    @property
    def joint_count(self) -> int:
        return self.model.joint_count

    @property
    def driven_count(self) -> int:
        return self.model.driven_count

    @property
    def limits(self) -> JointLimits:
        return self.model.limits

    @cached_property
    def driven_limits(self) -> JointLimits:
        return self.limits.select_first_joints(self.driven_count)

    @cached_property
    def tool_link(self) -> str:
        """The name of the link `tool`, or else of the link at the end of the driven chain."""
        return find_tool_link(self.model, self.tool)

    @cached_property
    def default_dynamics(self) -> DynamicsParameters:
        """The parameters simulated without a posterior: the URDF's, with default delay and lag."""
        if self.default_dynamics_override is not None:
            return self.default_dynamics_override
        delay = 0.0
        if self.enforces_limits and self.command_interface.is_streamed:
            delay = min(self.default_latency_s, self.control_period)
        urdf_dynamics = self.model.tree.urdf_dynamics
        lag = urdf_dynamics.lag + self.command_interface.default_lag_s
        return replace(urdf_dynamics, lag=lag, delay=np.array(delay))

    @property
    def nominal_dynamics(self) -> DynamicsParameters:
        """The model that the robot's controllers and the effort checks use."""
        if self.nominal_dynamics_override is not None:
            return self.nominal_dynamics_override
        return self.default_dynamics

    @cached_property
    def rigid_body_dynamics(self) -> RigidBodyDynamics:
        """The inverse dynamics of the `nominal_dynamics`."""
        return RigidBodyDynamics(self.model.tree, self.nominal_dynamics, self.gravity)

    @cached_property
    def is_coasting(self) -> Mask:
        """(joints,) the driven joints that no servo stops, and that must brake before a limit."""
        if self.command_interface.has_servo:
            return np.zeros(self.joint_count, bool)
        return self.model.is_driven

    @cached_property
    def holding_effort(self) -> Array:
        """(driven,) the effort that holds the robot at home until the first effort command acts."""
        if self.command_interface.has_servo or not self.enforces_limits:
            return np.zeros(self.driven_count)
        return self.rigid_body_dynamics.compute_gravity_torque(self.home)[: self.driven_count]

    def append_passive_positions(self, driven_position: Array) -> Array:
        """Extend (..., driven) positions to (..., joints), with the passive joints at home."""
        position = np.tile(self.home, (*driven_position.shape[:-1], 1))
        position[..., : self.driven_count] = driven_position
        return position

    def predict_position(self, position: Array, velocity: Array) -> Array:
        """Return the (..., joints) configuration that must be free of collisions.

        With streamed commands and a fixed base, `position` is extrapolated by the braking time.
        """
        if self.command_interface.is_streamed and not self.scene.is_floating:
            return self.limits.predict_position(position, velocity, is_coasting=True)
        return position

    def check_state(self, position: Array, velocity: Array) -> Fault | None:
        """Return a fault if (..., joints) states violate a joint limit, or are about to."""
        return self.limits.check_state(position, velocity, self.is_coasting)

    def check_trajectory(self, trajectory: JointTrajectory) -> Fault | None:
        """Return a fault if a trajectory of the driven joints must not be sent to the robot.

        The passive joints are assumed to rest at home.
        """
        for rows in trajectory.list_slices():
            fault = self.check_trajectory_slice(trajectory, rows)
            if fault is not None:
                return fault
        return None

    def check_trajectory_slice(self, trajectory: JointTrajectory, rows: slice) -> Fault | None:
        """Do the part of `check_trajectory` for the points at `rows`. No later point is read."""
        # With the preceding segment, the change of acceleration between slices is checked too.
        first_index = max(rows.start - 2, 0)
        points = trajectory.select_points(slice(first_index, rows.stop))
        fault = check_trajectory_limits(
            points,
            self.driven_limits,
            self.compute_driven_efforts,
            is_start=first_index == 0,
            is_end=rows.stop == len(trajectory.time),
        )
        if fault is not None:
            return fault
        path = self.append_passive_positions(points.position)
        start = self.append_passive_positions(trajectory.position[0])
        fault = self.scene.check_planned_path(path, start)
        if fault is not None:
            return fault.with_context(VIOLATION_CONTEXT)
        return None

    def check_path(self, path: Array) -> Fault | None:
        """Return a fault if an episode must not follow the (steps + 1, driven) positions `path`."""
        trajectory = create_spline_trajectory(path, self.control_period, self.driven_limits)
        fault = self.check_trajectory(trajectory)
        if fault is not None or self.corridor is None:
            return fault
        return self.corridor.check_path(self.append_passive_positions(path), self.control_period)

    def check_episodes(self, episodes: Trajectory) -> EpisodeFaults:
        """Return the fault of each simulated episode that the safety monitor would refuse or stop.

        `episodes` has the leading axes (candidates, conditions).
        """
        if not self.enforces_limits:
            return {}
        position = episodes.position[..., 1:, :]
        velocity = episodes.velocity[..., 1:, :]
        has_violation = self.limits.has_violation(position, velocity, self.is_coasting)
        faults = {
            index: self.check_state(position[index], velocity[index]) or DIVERGENCE_FAULT
            for index in _list_indices(has_violation)
        }
        if self.scene.can_collide and not has_violation.all():
            faults |= self._check_episode_collisions(episodes, is_selected=~has_violation)
        if not self.command_interface.is_streamed:
            faults |= self._check_episode_commands(episodes)
        return faults

    def _check_episode_collisions(self, episodes: Trajectory, is_selected: Mask) -> EpisodeFaults:
        selected_episodes = episodes.select_episodes(is_selected)
        paths = self.predict_position(selected_episodes.position, selected_episodes.velocity)
        poses = self.scene.stack_poses(selected_episodes.signals)
        checker = self.scene.collision_checker
        collisions = checker.check_paths(paths, poses)
        clearance_faults = checker.check_executed_clearance(paths)
        faults = [
            collision or clearance_fault
            for collision, clearance_fault in zip(collisions, clearance_faults, strict=True)
        ]
        return {
            index: fault
            for index, fault in zip(_list_indices(is_selected), faults, strict=True)
            if fault is not None
        }

    def _check_episode_commands(self, episodes: Trajectory) -> EpisodeFaults:
        """Check each candidate's joint trajectory, which is the same under all conditions."""
        candidate_count, condition_count = episodes.batch_shape
        faults: EpisodeFaults = {}
        for candidate_index in range(candidate_count):
            path = np.vstack([self.home[: self.driven_count], episodes.command[candidate_index, 0]])
            fault = self.check_path(path)
            if fault is not None:
                faults |= {(candidate_index, index): fault for index in range(condition_count)}
        return faults

    def compute_driven_efforts(
        self, position: Array, velocity: Array, acceleration: Array
    ) -> Array:
        """Return the inverse dynamics for (samples, driven) arrays, with passive joints at rest."""
        passive_zeros = np.zeros((len(position), self.joint_count - self.driven_count))
        efforts = self.rigid_body_dynamics.compute_inverse_dynamics(
            self.append_passive_positions(position),
            np.hstack([velocity, passive_zeros]),
            np.hstack([acceleration, passive_zeros]),
        )
        return efforts[:, : self.driven_count]


def compute_substep_count(period: float, is_floating: bool = False) -> int:
    """Return the minimum number of physics steps for `period` seconds."""
    max_step = MAX_FLOATING_PHYSICS_STEP_S if is_floating else MAX_PHYSICS_STEP_S
    return math.ceil(period / max_step - 1e-9)  # a rounding error must not add a step


def _list_indices(mask: Mask) -> list[tuple[int, ...]]:
    return [tuple(index) for index in np.argwhere(mask).tolist()]

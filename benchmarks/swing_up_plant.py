"""The MuJoCo physics of a swing-up robot, with its motors and servos.

The code that runs in every physics step uses Python floats and memoryviews, which are several times
faster than NumPy for single values.
"""

import math
import re
from collections import deque
from dataclasses import dataclass

import mujoco
import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array

TIME_STEP_S = 0.001
COGGING_CYCLES_PER_TURN = 12


@dataclass(frozen=True)
class Imperfections:
    """The errors of the drives and sensors.

    Attributes:
        delay_step_count: the command's delay, in physics steps.
        lag_s: the time constant of the first-order lag of the command.
        dead_zone_fraction: the half-width of the dead zone, as a fraction of the effort limit.
        cogging_fraction: the amplitude of the cogging effort, as a fraction of the effort limit.
        effort_droop_fraction: the fraction of the effort that is lost at the speed limit.
        position_sigma, velocity_sigma: the standard deviations of the measurement noise, in SI
            units, each a scalar or (joints,).
    """

    delay_step_count: int = 10
    lag_s: float = 0.0
    dead_zone_fraction: float = 0.0
    cogging_fraction: float = 0.0
    effort_droop_fraction: float = 0.0
    position_sigma: Array | float = 0.0
    velocity_sigma: Array | float = 0.0


@dataclass(frozen=True)
class ServoConfig:
    """The gains of a cascaded servo, which is tuned for the URDF's inertia.

    Attributes:
        velocity_bandwidth_rad_s: the proportional gain of the velocity loop, over the inertia.
        integral_time_s: the integral time of the velocity loop.
        position_time_constant_s: the inverse of the proportional gain of the position loop.
    """

    velocity_bandwidth_rad_s: float = 200.0
    integral_time_s: float = 0.04
    position_time_constant_s: float = 0.025


SERVO_CONFIG = ServoConfig()


class EffortDrive:
    """The motor of one joint. Its command passes through a dead zone, a delay and a lag."""

    def __init__(
        self, robot: CommandedRobot, joint_index: int, imperfections: Imperfections, position: float
    ) -> None:
        """Create the drive of a joint that is at rest at `position`."""
        limits = robot.limits
        self._max_effort = float(limits.effort[joint_index])
        self._dead_zone = imperfections.dead_zone_fraction * self._max_effort
        self._cogging_effort = imperfections.cogging_fraction * self._max_effort
        self._cogging_frequency = COGGING_CYCLES_PER_TURN / float(limits.unit_scale[joint_index])
        self._droop = imperfections.effort_droop_fraction / float(limits.speed[joint_index])
        self._lag_gain = TIME_STEP_S / (imperfections.lag_s + TIME_STEP_S)
        self._command = float(robot.command_interface.get_rest_command(np.array(position)))
        self._reference = self._command
        self._delay_queue = deque([self._command] * imperfections.delay_step_count)

    def set_command(self, command: float) -> None:
        """Start a control period."""
        self._command = self._apply_dead_zone(command)

    def get_reported_effort(self, command: float) -> float:
        """Return the effort that the drive reports for the control period of `command`."""
        return command

    def advance_step(self, position: float, velocity: float) -> float:
        """Return the effort on the joint during the next physics step."""
        self._delay_queue.append(self._command)
        self._reference += (self._delay_queue.popleft() - self._reference) * self._lag_gain
        effort = self._compute_motor_effort(position, velocity)
        cogging = self._cogging_effort * math.sin(self._cogging_frequency * position)
        return effort * (1 - self._droop * abs(velocity)) + cogging

    def _compute_motor_effort(self, position: float, velocity: float) -> float:
        return self._reference

    def _apply_dead_zone(self, effort: float) -> float:
        return math.copysign(max(abs(effort) - self._dead_zone, 0.0), effort)


class VelocityDrive(EffortDrive):
    """A PI velocity loop around the motor, which saturates at the effort limit."""

    def __init__(
        self, robot: CommandedRobot, joint_index: int, imperfections: Imperfections, position: float
    ) -> None:
        super().__init__(robot, joint_index, imperfections, position)
        inertia = robot.rigid_body_dynamics.compute_effective_inertia(robot.home)[joint_index]
        self._gain = float(inertia) * SERVO_CONFIG.velocity_bandwidth_rad_s
        self._integral_gain = self._gain * TIME_STEP_S / SERVO_CONFIG.integral_time_s
        self._integral_effort = 0.0
        self._period_efforts: list[float] = []

    def set_command(self, command: float) -> None:
        self._command = command
        self._period_efforts.clear()

    def get_reported_effort(self, command: float) -> float:
        return sum(self._period_efforts) / len(self._period_efforts)

    def _compute_motor_effort(self, position: float, velocity: float) -> float:
        error = self._compute_desired_velocity(position) - velocity
        effort = self._gain * error + self._integral_effort
        if abs(effort) < self._max_effort:
            self._integral_effort += self._integral_gain * error
        else:
            effort = math.copysign(self._max_effort, effort)
        self._period_efforts.append(effort)
        return self._apply_dead_zone(effort)

    def _compute_desired_velocity(self, position: float) -> float:
        return self._reference


class PositionDrive(VelocityDrive):
    """A proportional position loop around the velocity loop."""

    def _compute_desired_velocity(self, position: float) -> float:
        return (self._reference - position) / SERVO_CONFIG.position_time_constant_s


DRIVES_BY_INTERFACE = {"effort": EffortDrive, "velocity": VelocityDrive, "position": PositionDrive}


class SwingUpPlant:
    """The state of one episode. Arrays are in the order of `robot.joint_names`."""

    def __init__(
        self,
        robot: CommandedRobot,
        model: mujoco.MjModel,
        imperfections: Imperfections,
        position: Array,
    ) -> None:
        """Start at rest at the (joints,) `position`."""
        self._model = model
        self._data = mujoco.MjData(model)
        self._joint_indices = find_joint_indices(model, robot)
        self._data.qpos[self._joint_indices] = position
        self._substep_count = round(robot.control_period / TIME_STEP_S)
        drive_class = DRIVES_BY_INTERFACE[robot.command_interface.name]
        self._drives = [
            drive_class(robot, index, imperfections, position[index])
            for index in range(robot.driven_count)
        ]
        driven_indices = self._joint_indices[: robot.driven_count].tolist()
        self._indexed_drives = list(zip(driven_indices, self._drives, strict=True))
        self._positions = memoryview(self._data.qpos)
        self._velocities = memoryview(self._data.qvel)
        self._efforts = memoryview(self._data.qfrc_applied)

    @property
    def position(self) -> Array:
        return self._data.qpos[self._joint_indices]

    @property
    def velocity(self) -> Array:
        return self._data.qvel[self._joint_indices]

    def advance_period(self, command: Array) -> list[float]:
        """Apply the (driven,) `command` for one control period, and return the reported efforts."""
        drive_commands = list(zip(self._drives, command.tolist(), strict=True))
        for drive, value in drive_commands:
            drive.set_command(value)
        for _ in range(self._substep_count):
            for index, drive in self._indexed_drives:
                effort = drive.advance_step(self._positions[index], self._velocities[index])
                self._efforts[index] = effort
            mujoco.mj_step(self._model, self._data)
        return [drive.get_reported_effort(value) for drive, value in drive_commands]

    def apply_angular_impulse(self, link_jacobian: Array, velocity_change: float) -> None:
        """Apply the angular impulse to a link that changes its velocity by `velocity_change`.

        Args:
            link_jacobian: (joints,) the derivative of the link's absolute angle.
            velocity_change: the change of the link's absolute angular velocity, in rad/s.
        """
        unit_impulse = np.zeros((1, self._model.nv))
        unit_impulse[0, self._joint_indices] = link_jacobian
        response = np.zeros_like(unit_impulse)
        mujoco.mj_forward(self._model, self._data)
        mujoco.mj_solveM(self._model, self._data, response, unit_impulse)
        self._data.qvel += response[0] * velocity_change / np.vdot(unit_impulse, response)


def create_mujoco_model(robot: CommandedRobot) -> mujoco.MjModel:
    """Return the model of the robot's URDF, without contacts or effort limits."""
    urdf = re.sub(r"<visual>.*?</visual>", "", robot.model.urdf, flags=re.DOTALL)
    model = mujoco.MjModel.from_xml_string(urdf)
    model.opt.timestep = TIME_STEP_S
    model.opt.gravity[2] = -robot.gravity
    # These stages take time, and have no effect on a single tree without geometry.
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_ISLAND
    model.jnt_actfrclimited[:] = 0
    return model


def find_joint_indices(model: mujoco.MjModel, robot: CommandedRobot) -> np.ndarray:
    """Return the (joints,) index in `model` of each of `robot.joint_names`."""
    return np.array([model.joint(name).id for name in robot.joint_names])


def compute_link_jacobians(robot: CommandedRobot, position: Array) -> Array:
    """Return the (joints, joints) matrix that maps joint displacements to absolute ones.

    The row of a revolute joint gives the rotation of its link about the joint's axis, at the
    (joints,) `position`. The row of a prismatic joint gives its own displacement.
    """
    model = create_mujoco_model(robot)
    data = mujoco.MjData(model)
    joint_indices = find_joint_indices(model, robot)
    data.qpos[joint_indices] = position
    mujoco.mj_forward(model, data)
    jacobians = np.eye(robot.joint_count)
    rotation_jacobian = np.zeros((3, model.nv))
    for row in np.flatnonzero(~robot.limits.is_prismatic):
        index = joint_indices[row]
        mujoco.mj_jacBody(model, data, None, rotation_jacobian, model.jnt_bodyid[index])
        jacobians[row] = data.xaxis[index] @ rotation_jacobian[:, joint_indices]
    return jacobians

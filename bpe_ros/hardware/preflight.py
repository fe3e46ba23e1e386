"""Refuses a task that a robot cannot run or cannot stop safely, before any node starts."""

from dataclasses import dataclass

import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.hardware.simulated_dynamics import create_simulated_dynamics
from bpe_ros.hardware.wiring import create_wiring
from bpe_ros.identification.fitted_model import load_fitted_model
from bpe_ros.identification.model_adaptation import apply_fitted_model
from bpe_ros.settings import Settings
from bpe_ros.tasks import create_task
from bpe_ros.tasks.base import Task
from bpe_ros.tasks.robot import RobotTask

STIFFNESS_EPSILON = 1e-9  # N m/rad; a smaller stiffness is a rounding error


@dataclass(frozen=True)
class PreflightConfig:
    """Parameters of the check for joints that fall under gravity.

    Attributes:
        max_fall_acceleration_rad_s2: the acceleration that gravity alone may cause.
        configuration_count: the number of tested configurations: home, and samples within 1 rad.
    """

    max_fall_acceleration_rad_s2: float = 0.5
    configuration_count: int = 8


DEFAULT_PREFLIGHT_CONFIG = PreflightConfig()


def load_robot_task(settings: Settings) -> RobotTask:
    """Return the validated task of a robot, without its policy and without running a reward's file.

    With the setting `model`, the robot's trajectory controller uses the fitted dynamics.
    """
    task = create_task(settings.without_tuning(), load_user_code=False)
    if settings.model and isinstance(task, RobotTask):
        fitted = apply_fitted_model(task.robot, load_fitted_model(settings.model))
        task = task.with_fitted_robot(fitted.robot, fitted.posterior.mode)
    return require_robot_task(task, settings)


def require_robot_task(
    task: Task, settings: Settings, config: PreflightConfig = DEFAULT_PREFLIGHT_CONFIG
) -> RobotTask:
    """Return `task`, or raise `BpeError` if a robot cannot run it or cannot stop safely in it."""
    if not isinstance(task, RobotTask):
        raise BpeError(f"a robot cannot run {settings.task}, which has no URDF")
    robot = task.robot
    fault = robot.limits.check_state(robot.home, np.zeros(robot.joint_count))
    if fault is not None:
        raise BpeError(f"home violates a joint limit: {fault}")
    create_wiring(robot, task.signal_sources, settings)  # validates the topics
    robot.scene.check_collision(robot.home)  # raises for a scene that cannot be checked
    if settings.sim_robot:
        create_simulated_dynamics(robot, robot.default_dynamics, settings)  # validates the payload
    fall_acceleration = _compute_fall_acceleration(robot, config)
    if not settings.may_fall and not robot.command_interface.has_servo:
        _validate_zero_effort_stop(robot, fall_acceleration, config)
    if not settings.reset_service:
        _validate_passive_joints(robot, fall_acceleration[0], config)
    return task


def validate_object_reset(task: RobotTask, settings: Settings) -> None:
    """Raise `BpeError` if nothing would return a free object after an episode."""
    if create_wiring(task.robot, task.signal_sources, settings).reset_service:
        return
    for name, scene_object in task.robot.scene.objects.items():
        if scene_object.settings.mass and not scene_object.settings.string:
            raise BpeError(f"homing cannot reset {name} after an episode; set a reset_service")


def _validate_zero_effort_stop(
    robot: CommandedRobot, fall_acceleration: Array, config: PreflightConfig
) -> None:
    max_acceleration = fall_acceleration[:, : robot.driven_count].max(axis=0)
    if max_acceleration.max() > config.max_fall_acceleration_rad_s2:
        joint_name = robot.joint_names[max_acceleration.argmax()]
        raise BpeError(
            f"a stop sends zero effort, and gravity would then pull {joint_name} down. "
            "Set gravity:=0 if the drives cancel gravity, use another interface, or accept it "
            "with may_fall:=true"
        )


def _validate_passive_joints(
    robot: CommandedRobot, home_acceleration: Array, config: PreflightConfig
) -> None:
    """Require home to be a stable equilibrium, because homing can only damp a passive joint."""
    stiffness = robot.rigid_body_dynamics.compute_gravity_stiffness(robot.home).diagonal()
    for index in range(robot.driven_count, robot.joint_count):
        is_falling = home_acceleration[index] > config.max_fall_acceleration_rad_s2
        if is_falling or stiffness[index] < -STIFFNESS_EPSILON:
            raise BpeError(
                f"{robot.joint_names[index]} is passive and has no stable equilibrium at home, "
                "so homing cannot reset it; set another home, or a reset_service"
            )


def _compute_fall_acceleration(robot: CommandedRobot, config: PreflightConfig) -> Array:
    """Return the (configurations, joints) accelerations, in rad/s², that gravity causes.

    The first configuration is home. A continuous joint has no end stop to fall against, so its
    acceleration is zero in all other configurations.
    """
    limits = robot.limits
    shape = (config.configuration_count, robot.joint_count)
    offsets = limits.unit_scale * np.random.default_rng(0).uniform(-1, 1, shape)
    offsets[0] = 0
    positions = robot.home + offsets
    dynamics = robot.rigid_body_dynamics
    inertia = np.diagonal(dynamics.compute_mass_matrix(positions), axis1=1, axis2=2)
    gravity_torque = abs(dynamics.compute_gravity_torque(positions))
    net_torque = np.maximum(gravity_torque - robot.nominal_dynamics.friction, 0)
    acceleration = net_torque / inertia / limits.unit_scale
    acceleration[1:, limits.is_continuous] = 0
    return acceleration

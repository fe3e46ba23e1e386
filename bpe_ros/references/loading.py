"""Loads the robot and the reference motion of a task that follows the setting `trajectory`.

Every process of a run loads them for itself, so both functions are deterministic.
"""

from dataclasses import replace

from bpe_ros.commands.base import CommandedRobot, CommandInterface
from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import Fault
from bpe_ros.references.checks import validate_range
from bpe_ros.references.config import DEFAULT_REFERENCE_CONFIG, ReferenceConfig
from bpe_ros.references.curve import Curve
from bpe_ros.references.efforts import create_effort_models, create_unfitted_model
from bpe_ros.references.errors import InfeasibleTrajectoryError
from bpe_ros.references.files import read_trajectory_file
from bpe_ros.references.interpolation import fit_curve
from bpe_ros.references.joint_selection import (
    align_joints,
    list_movable_joints,
    select_driven_joints,
)
from bpe_ros.references.points import JointPoints, ReadRequest, ToolPoints
from bpe_ros.references.reference import Reference
from bpe_ros.references.retiming import retime_curve
from bpe_ros.references.sampling import sample_curve
from bpe_ros.references.start import check_start, move_home
from bpe_ros.references.tool_path import ToolPath
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.robot.joint_trajectory import create_spline_trajectory
from bpe_ros.robot.loading import load_robot_spec, parse_robot_model
from bpe_ros.robot.model import RobotModel
from bpe_ros.settings.tasks import FASTEST, CustomTaskSettings


def load_reference_robot(
    settings: CustomTaskSettings,
    command_interface: CommandInterface,
    config: ReferenceConfig = DEFAULT_REFERENCE_CONFIG,
) -> CommandedRobot:
    """Return the robot whose home is the first point of the trajectory.

    The setting `home` is where the robot stands before, and the seed of inverse kinematics. Without
    the setting `joints`, the driven joints are the file's, in the order of the URDF.

    Raises:
        InfeasibleTrajectoryError: if the start is out of reach, collides, or cannot be reached from
            the setting `home`.
        BpeError: if the file or the settings are invalid.
    """
    _validate_settings(settings)
    model = parse_robot_model(settings)
    points = _read_points(settings, model)
    if not settings.joints:
        joint_names = select_driven_joints(points, model, settings.tool)
        settings = settings.model_copy(update={"joints": joint_names})
    robot = load_robot_spec(settings, command_interface)
    has_home_setting = settings.home is not None

    def is_acceptable(start: Array) -> bool:
        """The setting `home` selects the robot's configuration, even if that then collides."""
        if has_home_setting:
            return True
        if robot.scene.check_collision(robot.append_passive_positions(start)) is not None:
            return False
        return check_start(robot, move_home(robot, start, settings), has_home_setting) is None

    if isinstance(points, ToolPoints):
        tool_path = ToolPath(points, robot, robot.tool_link, config)
        curve = tool_path.pose_curve
        start = tool_path.solve_start(is_acceptable)
    else:
        curve = _fit_joint_curve(points, robot, config)
        validate_range(curve, robot.driven_limits, config.timing.max_deviation_rad)
        start = curve.spline(curve.stops[0])
    moved_robot = move_home(robot, start, settings)
    fault = check_start(robot, moved_robot, has_home_setting)
    if fault is not None:
        raise curve.create_error(fault, curve.stops[0])
    return moved_robot


def load_reference(
    settings: CustomTaskSettings,
    robot: CommandedRobot,
    fitted_dynamics: DynamicsParameters | None = None,
    config: ReferenceConfig = DEFAULT_REFERENCE_CONFIG,
) -> Reference:
    """Return the trajectory, resampled or retimed, and checked against the limits and the scene.

    The caller should show the result's `notes` to the user.

    Args:
        robot: the result of `load_reference_robot`.
        fitted_dynamics: the mode of the posterior of the setting `model`. The default is
            `robot.nominal_dynamics_override`. Without either, `duration: fastest` leaves a wide
            margin to the effort limits.

    Raises:
        InfeasibleTrajectoryError: if the motion is out of reach, exceeds a limit or collides.
        BpeError: if the file or the settings are invalid.
    """
    _validate_settings(settings)
    points = _read_points(settings, robot.model)
    if isinstance(points, ToolPoints):
        curve = ToolPath(points, robot, robot.tool_link, config).solve_curve()
    else:
        curve = _fit_joint_curve(points, robot, config)
    if fitted_dynamics is None:
        fitted_dynamics = robot.nominal_dynamics_override
    effort_models = create_effort_models(robot, fitted_dynamics, config.retiming)
    if settings.duration is None or isinstance(settings.duration, float):
        reference = sample_curve(curve, robot, settings.duration, effort_models, config)
    else:
        if fitted_dynamics is None:
            effort_models.append(create_unfitted_model(robot, config.retiming))
        reference = retime_curve(curve, robot, effort_models, config)
    fault = _check_reference(reference, robot)
    if fault is not None:
        raise InfeasibleTrajectoryError(fault)
    return replace(reference, tool_link=settings.tool, notes=(*curve.notes, *reference.notes))


def _validate_settings(settings: CustomTaskSettings) -> None:
    if isinstance(settings.duration, tuple):
        raise BpeError(f"with trajectory, duration must be a number or {FASTEST}, not a range")
    if settings.floating:
        raise BpeError("a floating robot cannot follow a trajectory")


def _read_points(settings: CustomTaskSettings, model: RobotModel) -> JointPoints | ToolPoints:
    if settings.trajectory is None:
        raise BpeError("this task needs the setting trajectory, the file of the motion to follow")
    if settings.tool is not None:
        model.validate_link_name(settings.tool)
    request = ReadRequest(
        movable_names=list_movable_joints(model),
        driven_names=model.driven_joint_names,
        has_tool=settings.tool is not None,
    )
    points = read_trajectory_file(settings.trajectory, request)
    if points.time is None and settings.duration is None:
        raise BpeError(
            f"the trajectory {settings.trajectory} has no times; "
            f"set duration to a number of seconds, or to {FASTEST}"
        )
    if isinstance(points, ToolPoints) and settings.tool is None:
        raise BpeError(
            f"the trajectory {settings.trajectory} is a Cartesian path; "
            "set tool to the link to move"
        )
    return points


def _fit_joint_curve(points: JointPoints, robot: CommandedRobot, config: ReferenceConfig) -> Curve:
    points = align_joints(points, robot.model, robot.home, config.stationary_tolerance_rad)
    return fit_curve(points, robot.driven_limits.unit_scale, config.interpolation)


def _check_reference(reference: Reference, robot: CommandedRobot) -> Fault | None:
    """Apply the safety monitor's own check to the trajectory that would be sent."""
    limits = robot.driven_limits
    trajectory = create_spline_trajectory(reference.position, robot.control_period, limits)
    return robot.check_trajectory(trajectory)

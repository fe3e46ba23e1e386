"""Checks whether one recording is consistent with the robot that a `RobotSpec` describes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.identification.checks.faults import FitFault
from bpe_ros.identification.checks.frozen_state import (
    FrozenStateConfig,
    check_frozen_state,
    check_passive_joints,
)
from bpe_ros.identification.checks.kinematics import (
    KinematicsCheckConfig,
    check_period,
    check_speeds,
    check_velocities,
)
from bpe_ros.identification.checks.smoothed_signals import SignalFilterConfig, smooth_signals
from bpe_ros.identification.checks.torque import TorqueCheckConfig, TorqueChecker
from bpe_ros.identification.checks.tracking import TrackingCheckConfig, TrackingChecker
from bpe_ros.identification.regression.torques import (
    has_measured_efforts,
    sample_commanded_torques,
    sample_measured_torques,
)
from bpe_ros.robot.prior import DynamicsPrior


@dataclass(frozen=True)
class PlausibilityConfig:
    """The thresholds of each check in `check_recording`."""

    frozen_state: FrozenStateConfig = field(default_factory=FrozenStateConfig)
    signal_filter: SignalFilterConfig = field(default_factory=SignalFilterConfig)
    kinematics: KinematicsCheckConfig = field(default_factory=KinematicsCheckConfig)
    tracking: TrackingCheckConfig = field(default_factory=TrackingCheckConfig)
    torque: TorqueCheckConfig = field(default_factory=TorqueCheckConfig)


DEFAULT_PLAUSIBILITY_CONFIG = PlausibilityConfig()


def check_recording(
    robot: CommandedRobot,
    prior: DynamicsPrior,
    trajectories: Sequence[Trajectory],
    config: PlausibilityConfig = DEFAULT_PLAUSIBILITY_CONFIG,
    has_verified_commands: bool = False,
) -> FitFault | None:
    """Return the likely logging error in one recording, or None if the recording is plausible.

    Args:
        trajectories: the contiguous parts of the recording, with (steps, joints) commands and
            measured efforts.
        has_verified_commands: if true, a large tracking error is a soft servo and not a mistake.
    """
    for fault in _run_checks(robot, prior, trajectories, config, has_verified_commands):
        if fault is not None:
            return fault
    return None


def _run_checks(
    robot: CommandedRobot,
    prior: DynamicsPrior,
    trajectories: Sequence[Trajectory],
    config: PlausibilityConfig,
    has_verified_commands: bool,
) -> Iterator[FitFault | None]:
    """Yield each check's result lazily, because a check assumes that the earlier ones passed."""
    yield check_period(trajectories, config.kinematics)
    for trajectory in trajectories:
        yield check_frozen_state(robot, trajectory, config.frozen_state)
        yield check_passive_joints(robot, trajectory, config.frozen_state)
    signals = smooth_signals(trajectories, config.signal_filter)
    yield check_velocities(signals, robot.limits, config.kinematics)
    longest_trajectory = max(trajectories, key=lambda trajectory: len(trajectory.time))
    yield check_speeds(longest_trajectory, robot.limits, config.kinematics)

    interface = robot.command_interface
    tracking_checker = TrackingChecker(signals, robot.limits, config.tracking)
    torque_checker = TorqueChecker(robot, prior, config.torque)
    commanded_windows = sample_commanded_torques(robot, trajectories)
    if interface.has_servo:
        if not has_verified_commands:
            yield tracking_checker.check_tracking(interface)
    else:
        # An effort can equal a position or a velocity by coincidence, as with a damping of 1.
        fault = tracking_checker.check_other_interface(interface)
        if fault is not None and not torque_checker.is_explained_by_urdf(commanded_windows):
            yield fault

    unclipped_windows = sample_commanded_torques(robot, trajectories, clips_to_limits=False)
    shifted_config = config.torque.shifted_windows
    shifted_windows = sample_commanded_torques(robot, trajectories, config=shifted_config)
    yield torque_checker.check_torques(
        commanded_windows, shifted_windows, robot.gravity, unclipped_windows.torque
    )
    if has_measured_efforts(trajectories):
        measured_windows = sample_measured_torques(robot, trajectories)
        gravity = torque_checker.select_sensor_gravity(trajectories)
        shifted_windows = sample_measured_torques(robot, trajectories, shifted_config)
        yield torque_checker.check_torques(
            measured_windows, shifted_windows, gravity, measured_windows.torque
        )

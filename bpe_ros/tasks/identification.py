"""The task of `bpe identify`: follow the motions that excite a robot's dynamics."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bpe_ros.commands.trajectory import TrajectoryInterface
from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.policies.waypoints import WaypointPolicy
from bpe_ros.robot.configurations import resolve_goal
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.robot.loading import load_robot_spec
from bpe_ros.settings.tasks import CustomTaskSettings
from bpe_ros.tasks.robot import RobotTask

IDENTIFICATION_TASK_NAME = "identify"
EPISODE_COUNT = 3
DEFAULT_DURATION_S = 30.0
MIN_DURATION_S = 6.0
MAX_DURATION_S = 60.0  # a longer trajectory would need more waypoints than the guard accepts
MIN_RATE_HZ = 20.0
MAX_RATE_HZ = 250.0

# The settings of a user's task that describe its job, rather than its robot.
JOB_SETTING_NAMES = frozenset(
    {
        "policy",
        "hidden",
        "randomise",
        "reward_topic",
        "interface",
        "goal",
        "trajectory",
        "corridor",
        "params",
        "success",
        "policy_parameters",
    }
)


@dataclass(frozen=True, eq=False, kw_only=True)
class IdentificationTask(RobotTask):
    """Its return is the negative RMS tracking error, in rad, which is only logged.

    Attributes:
        reach: the maximum distance of a joint from home, in rad.
    """

    settings_group = CustomTaskSettings
    trainer_name = IDENTIFICATION_TASK_NAME

    reach: float

    @classmethod
    def from_settings(cls, settings: CustomTaskSettings) -> Self:
        _validate_settings(settings)
        robot = load_robot_spec(settings, TrajectoryInterface())
        robot.rigid_body_dynamics.compute_effective_inertia(robot.home)  # raises if it has no mass
        return cls(
            name=IDENTIFICATION_TASK_NAME,
            backends=("robot",),
            default_budget=EPISODE_COUNT,
            is_stochastic=False,
            unused_settings=JOB_SETTING_NAMES,
            robot=robot,
            goal=resolve_goal(None, robot.home, robot.limits),
            step_count=round(settings.get_max_duration() * settings.rate),
            reach=settings.reach,
        )

    def create_policy(self, dynamics: DynamicsParameters | None = None) -> WaypointPolicy:
        return WaypointPolicy.for_robot(self.robot, self.step_count)

    def compute_returns(self, trajectory: Trajectory) -> Array:
        error = (
            trajectory.position[..., 1:, :] - trajectory.command
        ) / self.robot.limits.unit_scale
        return -np.sqrt((error**2).mean(axis=(-2, -1)))


def _validate_settings(settings: CustomTaskSettings) -> None:
    if settings.urdf is None:
        raise BpeError("bpe identify needs the setting urdf, the file that describes the robot")
    if settings.floating:
        raise BpeError("a floating robot cannot be identified, as the ground's forces are unknown")
    if settings.passive:
        raise BpeError(
            f"bpe identify cannot plan the motion of the passive joint {settings.passive[0]}; "
            "record episodes with bpe learn, and give them to bpe fit"
        )
    duration = settings.duration
    if not isinstance(duration, float) or not MIN_DURATION_S <= duration <= MAX_DURATION_S:
        raise BpeError(
            f"duration is {duration}, but an episode of bpe identify takes from "
            f"{MIN_DURATION_S:g} to {MAX_DURATION_S:g} s"
        )
    if not MIN_RATE_HZ <= settings.rate <= MAX_RATE_HZ:
        raise BpeError(
            f"rate is {settings.rate:g}, but bpe identify records at {MIN_RATE_HZ:g} to "
            f"{MAX_RATE_HZ:g} Hz"
        )

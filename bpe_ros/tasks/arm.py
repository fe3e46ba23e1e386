"""A planar arm that must pass through a via point before it reaches its goal."""

import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.commands.trajectory import TrajectoryInterface
from bpe_ros.core.arrays import Array
from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.core.errors import BpeError
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.policies.dmp import DmpPolicy
from bpe_ros.robot.configurations import JointGoal
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.robot.model import RobotModel
from bpe_ros.robot.scene import Scene
from bpe_ros.robot.spec import RobotSpec
from bpe_ros.settings.tasks import ArmTaskSettings
from bpe_ros.tasks.arm_urdf import create_arm_urdf
from bpe_ros.tasks.robot import RobotTask

MIN_JOINT_COUNT = 2
MAX_JOINT_COUNT = 50
DEFAULT_JOINT_COUNT = 10
BUDGET_PER_JOINT = 400
CONTROL_PERIOD_S = 0.002
STEP_COUNT = 250
VIA_POINT_STEP = 150
VIA_POINT_WEIGHT = 1e8
FINAL_POSITION_WEIGHT = 1e8
FINAL_VELOCITY_WEIGHT = 1e6


@dataclass(frozen=True, eq=False, kw_only=True)
class ArmTask(RobotTask):
    """Curl a 1 m arm of d joints from straight to a half circle in 0.5 s, through a via point.

    With joint weights w_i proportional to d + 1 - i, the return is minus the sum of
    - w_i acceleration_i^2 over joints and steps (eq. 19 of Murata et al., with its sign corrected),
    - 1e8 |tip - via_point|^2 after 0.3 s (eq. 20),
    - w_i (1e8 (angle_i - goal)^2 + 1e6 velocity_i^2) at the end, unless `end_cost` is off.

    Attributes:
        link_lengths, joint_offsets: (joints,) the lengths in m and the angle offsets in rad,
            including the kinematic errors.
    """

    settings_group = ArmTaskSettings
    default_library_ranges = {"via_point": ([0.4, 0.4], [0.6, 0.6])}

    settings: ArmTaskSettings
    link_lengths: Array
    joint_offsets: Array

    @classmethod
    def from_settings(cls, settings: ArmTaskSettings) -> Self:
        joint_count = DEFAULT_JOINT_COUNT if settings.joints is None else settings.joints
        if (
            not isinstance(joint_count, int)
            or not MIN_JOINT_COUNT <= joint_count <= MAX_JOINT_COUNT
        ):
            raise BpeError(
                f"the arm has {MIN_JOINT_COUNT} to {MAX_JOINT_COUNT} joints, "
                f"not joints:={joint_count}"
            )
        if settings.policy not in (None, "dmp"):
            raise BpeError(f"the arm's policy is dmp, not policy:={settings.policy}")
        rng = np.random.default_rng(settings.error_seed)
        link_lengths = (1 + settings.link_error * rng.uniform(-1, 1, joint_count)) / joint_count
        joint_offsets = settings.joint_offset * rng.uniform(-1, 1, joint_count)
        model = RobotModel(create_arm_urdf(link_lengths, joint_offsets, settings.payload))
        controller_model = model
        if settings.payload:  # the tracking controller does not model the payload
            controller_model = RobotModel(create_arm_urdf(link_lengths, joint_offsets))
        home = np.zeros(joint_count)
        robot: CommandedRobot = RobotSpec(
            model=model,
            scene=Scene(model, home),
            home=home,
            command_interface=TrajectoryInterface(),
            control_period=CONTROL_PERIOD_S,
            nominal_dynamics_override=controller_model.tree.urdf_dynamics,
        )
        goal_position = np.full(joint_count, np.pi / (joint_count + 1))
        unused_settings = {"hidden"}
        if not _has_kinematic_errors(settings):
            unused_settings.add("error_seed")
        return cls(
            name="arm",
            default_budget=BUDGET_PER_JOINT * joint_count,
            is_stochastic=bool(settings.cost_noise or settings.randomise),
            unused_settings=frozenset(unused_settings),
            robot=robot,
            goal=JointGoal(position=goal_position, is_free=np.zeros(joint_count, bool)),
            step_count=STEP_COUNT,
            randomization=settings.randomise,
            markers=((*settings.via_point, 0.0),),
            settings=settings,
            link_lengths=link_lengths,
            joint_offsets=joint_offsets,
        )

    @property
    def is_identifiable(self) -> bool:
        """False with kinematic errors, which affect the reward but not the joint states."""
        return not _has_kinematic_errors(self.settings)

    @property
    def joint_weights(self) -> Array:
        """(joints,) the weights w_i of the cost, which sum to 1."""
        joint_count = self.robot.joint_count
        return np.arange(joint_count, 0, -1) / (joint_count * (joint_count + 1) / 2)

    def create_policy(self, dynamics: DynamicsParameters | None = None) -> DmpPolicy:
        return DmpPolicy(
            start=tuple(self.robot.home.tolist()),
            goal=tuple(self.goal.position.tolist()),
            amplitude=1 / self.robot.joint_count,
            is_anchored=self.settings.end_cost,
        )

    def compute_link_endpoints(self, position: Array) -> Array:
        """Return the (..., joints, 2) distal end of each link, for (..., joints) angles."""
        heading = np.cumsum(position + self.joint_offsets, axis=-1)
        directions = np.stack([np.cos(heading), np.sin(heading)], axis=-1)
        return np.cumsum(directions * self.link_lengths[:, None], axis=-2)

    def compute_returns(self, trajectory: Trajectory) -> Array:
        return self.compute_motion_returns(trajectory.position, trajectory.velocity)

    def compute_motion_returns(self, position: Array, velocity: Array) -> Array:
        """Return the (...) returns of (..., steps + 1, joints) states."""
        velocity_change = np.diff(velocity, axis=-2)
        squared_change = np.einsum("...ti,...ti->...i", velocity_change, velocity_change)
        joint_costs = squared_change / CONTROL_PERIOD_S**2
        if self.settings.end_cost:
            joint_costs += FINAL_POSITION_WEIGHT * (position[..., -1, :] - self.goal.position) ** 2
            joint_costs += FINAL_VELOCITY_WEIGHT * velocity[..., -1, :] ** 2
        tip = self.compute_link_endpoints(position[..., VIA_POINT_STEP, :])[..., -1, :]
        via_point_cost = VIA_POINT_WEIGHT * ((tip - self.settings.via_point) ** 2).sum(axis=-1)
        return -(joint_costs * self.joint_weights).sum(axis=-1) - via_point_cost

    def compute_ideal_returns(self, candidates: Array) -> Array:
        """Return the (J,) returns of (J, M, n) `candidates` if tracking is exact."""
        motion = self.create_policy().bind_parameters(candidates)
        return self.compute_motion_returns(motion.position, motion.velocity)

    def add_return_noise(
        self, returns: Array, candidates: Array, conditions: EpisodeConditions
    ) -> Array:
        """Add noise that depends only on the candidate and the seed, and not on the batch."""
        if not self.settings.cost_noise:
            return returns
        noise = np.empty(returns.shape)
        for candidate_index, candidate in enumerate(candidates):
            checksum = zlib.crc32(candidate.tobytes())
            for episode_index, seed in enumerate(conditions.seed.tolist()):
                rng = np.random.default_rng([seed, checksum])
                noise[candidate_index, episode_index] = rng.standard_normal()
        return returns * (1 + self.settings.cost_noise * noise)


def _has_kinematic_errors(settings: ArmTaskSettings) -> bool:
    return bool(settings.link_error or settings.joint_offset)

"""Records the motions of `bpe identify` on an arm in MuJoCo, and scores torque predictions."""

from collections.abc import Callable
from dataclasses import dataclass

import mujoco
import numpy as np
from scipy.signal import butter, sosfiltfilt

from benchmarks.arm_catalog import Arm
from benchmarks.arm_system import ArmSystem
from bpe_ros.core.arrays import Array
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.identification.excitation.design import VALIDATION_INDEX, design_excitation
from bpe_ros.identification.regression.regressor import (
    BODY_PARAMETER_COUNT,
    WindowStates,
    compute_regressor,
)
from bpe_ros.settings.loading import load_settings
from bpe_ros.tasks import create_task
from bpe_ros.tasks.identification import DEFAULT_DURATION_S, IdentificationTask

CUTOFF_HZ = 8.0
FILTER_ORDER = 4
MIN_SPEED_RAD_S = 0.05  # at a lower speed, static friction makes the effort indeterminate
TEST_SEED = 1000
TEST_REACH_RAD = 0.7  # more than the default reach, so that the test needs extrapolation

InverseDynamics = Callable[[Array, Array, Array], Array]


@dataclass(frozen=True, eq=False)
class FilteredMotion:
    """(samples, joints) signals after a zero-phase low-pass filter."""

    position: Array
    velocity: Array
    acceleration: Array
    effort: Array

    def compute_rms_error(self, compute_efforts: InverseDynamics) -> float:
        """Return the RMS error in N m, over all joints while they move."""
        error = compute_efforts(self.position, self.velocity, self.acceleration) - self.effort
        return float(np.sqrt(np.mean(error[abs(self.velocity) > MIN_SPEED_RAD_S] ** 2)))


@dataclass(frozen=True, eq=False)
class IdentificationTrial:
    """The data of one seed.

    Attributes:
        episodes: the measured episodes of `bpe identify`.
        unloaded_episodes: the same motions, without the payload.
        test_motion: the noise-free states and efforts of a motion that no fit sees.
    """

    system: ArmSystem
    episodes: list[Trajectory]
    unloaded_episodes: list[Trajectory]
    test_motion: FilteredMotion


def create_identification_task(arm: Arm) -> IdentificationTask:
    setting_values = {"task": "identify", "tool": arm.flange_link, "duration": DEFAULT_DURATION_S}
    task = create_task(load_settings(None, arm.get_setting_values() | setting_values))
    assert isinstance(task, IdentificationTask)
    return task


def design_paths(task: IdentificationTask) -> Array:
    """Return the (4, steps + 1, joints) default motions of `bpe identify`, and the test motion."""
    paths = design_excitation(task.robot, task.step_count, task.reach, seed=0).paths
    test_paths = design_excitation(task.robot, task.step_count, TEST_REACH_RAD, TEST_SEED).paths
    return np.array([*paths, test_paths[VALIDATION_INDEX]])


def record_trial(
    task: IdentificationTask, arm: Arm, paths: Array, seed: int, center_sigma_m: float
) -> IdentificationTrial:
    """Run the `paths` of `design_paths` on the arm that `seed` samples.

    Args:
        center_sigma_m: the standard deviation of each link's center of mass from the URDF's.
    """
    robot = task.robot
    system = ArmSystem(task, arm, seed)
    is_link = np.arange(system.model.nbody) != system.model.body("payload").id
    center_errors = np.random.default_rng(seed).normal(0, center_sigma_m, (is_link.sum(), 3))
    system.model.body_ipos[is_link] += center_errors
    system.model.body_sameframe[:] = 0  # or MuJoCo would keep a center that was at an origin
    episodes = [system.follow_path(path) for path in paths[:-1]]
    system.follow_path(paths[-1])
    motion = system.motions[-1]
    test_motion = filter_motion(motion.position, motion.effort, robot.control_period)

    payload = system.model.body("payload")
    payload.mass[:] = 0
    payload.inertia[:] = 0
    unloaded_episodes = [system.follow_path(path) for path in paths[:-1]]
    return IdentificationTrial(system, episodes, unloaded_episodes, test_motion)


def filter_motion(
    position: Array, effort: Array, period: float, cutoff_hz: float = CUTOFF_HZ
) -> FilteredMotion:
    """Filter simultaneous (samples, joints) signals, and differentiate the position."""
    sections = butter(FILTER_ORDER, cutoff_hz, fs=1 / period, output="sos")
    position = sosfiltfilt(sections, position, axis=0)
    velocity = np.gradient(position, period, axis=0)
    acceleration = np.gradient(velocity, period, axis=0)
    return FilteredMotion(position, velocity, acceleration, sosfiltfilt(sections, effort, axis=0))


class TrueLinkBaseline:
    """Weighted least squares for the payload, friction and armature, given the true links.

    It is also told that each effort is measured at the end of its period.
    """

    def __init__(self, trial: IdentificationTrial) -> None:
        """`trial.system.model` has no payload, as `record_trial` leaves it."""
        self._model = trial.system.model
        self._robot = trial.system.task.robot
        rows = []
        targets = []
        for episode in trial.episodes:
            motion = filter_motion(episode.position[1:], episode.effort, self._robot.control_period)
            states = (motion.position, motion.velocity, motion.acceleration)
            weights = (abs(motion.velocity) > MIN_SPEED_RAD_S) / self._robot.limits.effort
            rows += list(weights[..., None] * self._compute_regressor(*states))
            targets += list(weights * (motion.effort - self._compute_link_efforts(*states)))
        self._parameters = np.linalg.lstsq(np.concatenate(rows), np.concatenate(targets))[0]

    @property
    def payload_mass_kg(self) -> float:
        return float(self._parameters[0])

    def compute_efforts(self, position: Array, velocity: Array, acceleration: Array) -> Array:
        regressor = self._compute_regressor(position, velocity, acceleration)
        link_efforts = self._compute_link_efforts(position, velocity, acceleration)
        return link_efforts + regressor @ self._parameters

    def _compute_regressor(self, *states: Array) -> Array:
        """Return the columns of the last body, and of each joint's friction and armature."""
        tree = self._robot.model.tree
        window_states = WindowStates(np.array(states)[:, :, None])
        regressor = compute_regressor(tree, self._robot.gravity, window_states, np.ones(1))
        return regressor[..., BODY_PARAMETER_COUNT * (len(tree.joints) - 1) :]

    def _compute_link_efforts(self, position: Array, velocity: Array, acceleration: Array) -> Array:
        model = self._model
        motors = [model.joint(name).dofadr[0] for name in self._robot.joint_names]
        data = mujoco.MjData(model)
        efforts = np.empty((len(position), model.nv))
        for index, effort in enumerate(efforts):
            data.qpos[motors] = position[index]
            data.qvel[motors] = velocity[index]
            data.qacc[motors] = acceleration[index]
            mujoco.mj_kinematics(model, data)
            mujoco.mj_comPos(model, data)
            mujoco.mj_comVel(model, data)
            mujoco.mj_rne(model, data, 1, effort)  # the rigid bodies alone, without armature
        return efforts[:, motors]

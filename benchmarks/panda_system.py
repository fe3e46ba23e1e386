"""A Panda in MuJoCo that holds an unknown payload, with compliant position servos that lag."""

import re

import mujoco
import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.core.trajectory import (
    COMMAND,
    JOINT_EFFORT,
    JOINT_POSITION,
    JOINT_VELOCITY,
    Trajectory,
)
from bpe_ros.policies.base import TrajectoryPolicy
from bpe_ros.simulation.evaluator import EpisodeRecord, EvaluationResult, Evaluator
from bpe_ros.tasks.robot import RobotTask

TIME_STEP_S = 0.002
STEPS_PER_SETPOINT = 2
SETTLING_STEP_COUNT = 200
JOINT_COUNT = 7
SERVO_STIFFNESS_NM_RAD = np.array([600, 600, 600, 600, 250, 150, 50])
POSITION_SIGMA_RAD = 2e-4
VELOCITY_SIGMA_RAD_S = 5e-3
SYSTEM_STREAM = 7  # separates this random stream from others with the same seed


class PandaSystem(Evaluator):
    """A Panda whose servos are springs with dampers, and compensate for gravity without payload.

    bpe_ros models a servo as computed torque, which has neither this deflection nor this coupling.
    """

    def __init__(self, task: RobotTask, seed: int, has_noise: bool = True) -> None:
        """`seed` determines the payload, the servos, the delay and the measurement noise."""
        self.task = task
        self._has_noise = has_noise
        self._rng = np.random.default_rng([seed, SYSTEM_STREAM])
        self._model = _sample_mujoco_model(task.robot.model.urdf, self._rng)
        self._delay_s = self._rng.uniform(0.005, 0.04)

    def evaluate_candidates(
        self, policy: TrajectoryPolicy, candidates: Array, conditions: EpisodeConditions
    ) -> EvaluationResult:
        """Run one episode of each candidate."""
        paths = policy.bind_parameters(candidates).position
        results = [evaluate_recording(self.task, self.follow_path(path)) for path in paths]
        return EvaluationResult.concatenate_candidates(results)

    def follow_path(self, path: Array) -> Trajectory:
        """Return the measured episode for (steps + 1, joints) desired positions."""
        model = self._model
        mujoco_data = mujoco.MjData(model)
        mujoco_data.qpos[:] = self.task.robot.home
        model.qpos_spring[:] = self.task.robot.home
        mujoco.mj_step(model, mujoco_data, SETTLING_STEP_COUNT)
        positions = [mujoco_data.qpos.copy()]
        velocities = [mujoco_data.qvel.copy()]
        for period_setpoints in self._interpolate_setpoints(path):
            for setpoint in period_setpoints:
                model.qpos_spring[:] = setpoint
                mujoco.mj_step(model, mujoco_data, STEPS_PER_SETPOINT)
            positions.append(mujoco_data.qpos.copy())
            velocities.append(mujoco_data.qvel.copy())
        signals = {
            JOINT_POSITION: self._add_noise(np.array(positions), POSITION_SIGMA_RAD),
            JOINT_VELOCITY: self._add_noise(np.array(velocities), VELOCITY_SIGMA_RAD_S),
            COMMAND: path[1:],
            JOINT_EFFORT: np.zeros_like(path[1:]),
        }
        return Trajectory(self.task.joint_names, self.task.time, signals)

    def _interpolate_setpoints(self, path: Array) -> Array:
        """Return the delayed (steps, setpoints per step, joints) positions that the servos get."""
        period = self.task.robot.control_period
        setpoints_per_period = round(period / TIME_STEP_S / STEPS_PER_SETPOINT)
        midpoints = np.arange(self.task.step_count * setpoints_per_period) + 0.5
        times = period / setpoints_per_period * midpoints - self._delay_s
        columns = [np.interp(times, self.task.time, joint_path) for joint_path in path.T]
        return np.column_stack(columns).reshape(-1, setpoints_per_period, JOINT_COUNT)

    def _add_noise(self, samples: Array, sigma: float) -> Array:
        if not self._has_noise:
            return samples
        return samples + sigma * self._rng.standard_normal(samples.shape)


def evaluate_recording(task: RobotTask, recording: Trajectory) -> EvaluationResult:
    """Return the result of one complete episode, which fails if it violates a limit."""
    batch = recording.select_episodes((None, None))  # adds the candidate and condition axes
    fault = task.robot.check_episodes(batch).get((0, 0))
    episode_return = -np.inf
    if fault is None:
        episode_return = task.compute_returns(recording).item()
    return EvaluationResult.from_episode(episode_return, fault, EpisodeRecord(recording))


def _sample_mujoco_model(urdf: str, rng: np.random.Generator) -> mujoco.MjModel:
    urdf = re.sub(r"<(visual|collision)>.*?</\1>", "", urdf, flags=re.DOTALL)
    urdf = re.sub("<mimic.*?>", "", urdf).replace("prismatic", "fixed")  # locks the fingers
    spec = mujoco.MjSpec.from_string(urdf)
    spec.compiler.fusestatic = False
    spec.option.timestep = TIME_STEP_S
    for body in spec.bodies[1:]:
        body.gravcomp = 1
    spec.body("panda_hand").add_body(
        ipos=[0, 0, 0.12], mass=rng.uniform(0.5, 3), inertia=[0.003] * 3, explicitinertial=True
    )
    model = spec.compile()
    model.jnt_stiffness[:] = SERVO_STIFFNESS_NM_RAD * rng.uniform(0.7, 1.3, JOINT_COUNT)
    lag_s = rng.uniform(0.04, 0.12, JOINT_COUNT)
    model.dof_damping[:] = model.jnt_stiffness * lag_s
    model.dof_frictionloss[:] = rng.uniform(0.1, 0.8, JOINT_COUNT)
    model.dof_armature[:] = 0.1
    return model

"""A vendor's arm in MuJoCo, behind a trajectory controller, with dynamics that its URDF lacks."""

from dataclasses import dataclass
from xml.etree import ElementTree

import mujoco
import numpy as np
from scipy.interpolate import CubicHermiteSpline

from benchmarks.arm_catalog import Arm
from benchmarks.panda_system import evaluate_recording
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
from bpe_ros.robot.joint_trajectory import compute_spline_delay, create_spline_trajectory
from bpe_ros.robot.spec import RobotSpec
from bpe_ros.simulation.evaluator import EvaluationResult, Evaluator
from bpe_ros.tasks.robot import RobotTask

TIME_STEP_S = 0.001
SETTLING_TIME_S = 1.5
PAYLOAD_GYRATION_RADIUS_M = 0.03
BACKLASH_ARMATURE_KG_M2 = 0.002  # keeps the mass matrix of two coaxial joints regular
FRICTION_VARIATION = 0.03  # the relative standard deviation between two episodes
DELAY_VARIATION_S = 0.0002
EFFORT_NOISE_FRACTION = 0.005  # of the effort limit
VELOCITY_NOISE_HZ = 100  # the ratio of the velocity noise to the position noise


@dataclass(frozen=True, eq=False, kw_only=True)
class ArmTruth:
    """The values that a learner must not see. Arrays are (joints,) unless stated otherwise.

    Attributes:
        payload_center_m: (3,) in the frame of the flange link.
        backlash_rad: half of the dead band between a motor and its link.
        feeds_forward_velocity: whether the servo damps the velocity error, or else the velocity.
        integral_rate_hz: the integral gain over `stiffness`. With 0, the servo compensates the
            gravity of the URDF instead.
    """

    payload_mass_kg: float
    payload_center_m: Array
    friction: Array
    damping: Array
    armature: Array
    backlash_rad: Array
    stiffness: Array
    damping_ratio: Array
    feeds_forward_velocity: bool
    integral_rate_hz: float
    delay_s: float
    position_sigma_rad: float


@dataclass(frozen=True, eq=False)
class TrueMotion:
    """The noise-free (steps + 1, joints) link states, and the efforts that the servos applied."""

    position: Array
    velocity: Array
    effort: Array


class ArmSystem(Evaluator):
    """Each servo acts on its motor's angle. The published position is the link's, after backlash.

    Attributes:
        model: has two coaxial joints for each of the arm's joints: the motor, then the backlash.
        motions: the true motion of each episode so far.
    """

    def __init__(self, task: RobotTask, arm: Arm, seed: int) -> None:
        """`seed` determines the true dynamics and the noise."""
        self.task = task
        self._rng = np.random.default_rng([seed, 27])
        self.truth = _sample_truth(task.robot, arm, self._rng)
        self.model = _create_mujoco_model(task.robot, arm, self.truth, self._rng)
        self.motions: list[TrueMotion] = []
        self._motor_indices = [self.model.joint(name).dofadr[0] for name in arm.joint_names]
        self._backlash_indices = [index + 1 for index in self._motor_indices]
        inertia = self._compute_joint_inertia(np.array(arm.home))
        self._servo_damping = 2 * self.truth.damping_ratio * np.sqrt(self.truth.stiffness * inertia)

    def evaluate_candidates(
        self, policy: TrajectoryPolicy, candidates: Array, conditions: EpisodeConditions
    ) -> EvaluationResult:
        """Run one episode of each candidate."""
        paths = policy.bind_parameters(candidates).position
        results = [evaluate_recording(self.task, self.follow_path(path)) for path in paths]
        return EvaluationResult.concatenate_candidates(results)

    def follow_path(self, path: Array) -> Trajectory:
        """Return the measured episode for (steps + 1, joints) commanded positions."""
        robot = self.task.robot
        time = robot.control_period * np.arange(len(path))
        motion = self._simulate_motion(path, time)
        self.motions.append(motion)
        position_sigma = self.truth.position_sigma_rad
        effort_sigma = EFFORT_NOISE_FRACTION * robot.limits.effort
        signals = {
            JOINT_POSITION: self._rng.normal(motion.position, position_sigma),
            JOINT_VELOCITY: self._rng.normal(motion.velocity, VELOCITY_NOISE_HZ * position_sigma),
            COMMAND: path[1:],
            JOINT_EFFORT: self._rng.normal(motion.effort[1:], effort_sigma),
        }
        return Trajectory(robot.joint_names, time, signals)

    def _simulate_motion(self, path: Array, time: Array) -> TrueMotion:
        """Send the trajectory that the runner would, and sample the states when the runner does."""
        robot = self.task.robot
        trajectory = create_spline_trajectory(path, robot.control_period, robot.limits)
        sample_times = time + compute_spline_delay(trajectory)
        step_times = np.arange(-SETTLING_TIME_S, sample_times[-1] + TIME_STEP_S, TIME_STEP_S)
        delay = self._rng.normal(self.truth.delay_s, DELAY_VARIATION_S)
        spline_times = np.clip(step_times - delay, 0, trajectory.time[-1])
        spline = CubicHermiteSpline(trajectory.time, trajectory.position, trajectory.velocity)
        steps = self._run_servos(spline(spline_times), spline(spline_times, 1))

        def sample_steps(values: Array) -> Array:
            columns = [np.interp(sample_times, step_times, column) for column in values.T]
            return np.column_stack(columns)

        return TrueMotion(
            position=sample_steps(steps.position),
            velocity=sample_steps(steps.velocity),
            effort=sample_steps(steps.effort),
        )

    def _run_servos(self, setpoints: Array, setpoint_velocities: Array) -> TrueMotion:
        """Return the state before each physics step, and the effort during it."""
        truth = self.truth
        robot = self.task.robot
        motors = self._motor_indices
        backlashes = self._backlash_indices
        friction_factors = self._rng.normal(1, FRICTION_VARIATION, len(motors))
        self.model.dof_frictionloss[motors] = truth.friction * friction_factors
        gravity_torque = robot.rigid_body_dynamics.compute_gravity_torque(setpoints)
        feedforward = self._servo_damping * setpoint_velocities * truth.feeds_forward_velocity
        if truth.integral_rate_hz:
            integral_effort = gravity_torque[0].copy()
        else:
            integral_effort = np.zeros(len(motors))
            feedforward += gravity_torque

        data = mujoco.MjData(self.model)
        data.qpos[motors] = setpoints[0]
        steps = TrueMotion(*np.empty((3, *setpoints.shape)))
        for index, setpoint in enumerate(setpoints):
            motor_position = data.qpos[motors]
            motor_velocity = data.qvel[motors]
            spring_effort = truth.stiffness * (setpoint - motor_position)
            integral_effort += truth.integral_rate_hz * TIME_STEP_S * spring_effort
            feedback = spring_effort + integral_effort - self._servo_damping * motor_velocity
            effort = (feedback + feedforward[index]).clip(-robot.limits.effort, robot.limits.effort)
            steps.position[index] = motor_position + data.qpos[backlashes]
            steps.velocity[index] = motor_velocity + data.qvel[backlashes]
            steps.effort[index] = effort
            data.qfrc_applied[motors] = effort
            mujoco.mj_step(self.model, data)
        return steps

    def _compute_joint_inertia(self, position: Array) -> Array:
        """Return the (joints,) inertia of each joint at `position`, with the other joints free."""
        data = mujoco.MjData(self.model)
        data.qpos[self._motor_indices] = position
        mujoco.mj_forward(self.model, data)
        mass_matrix = np.empty((self.model.nv, self.model.nv))
        for row, unit_vector in zip(mass_matrix, np.eye(self.model.nv), strict=True):
            mujoco.mj_mulM(self.model, data, row, unit_vector)
        motor_mass_matrix = mass_matrix[np.ix_(self._motor_indices, self._motor_indices)]
        return 1 / np.linalg.inv(motor_mass_matrix).diagonal()


def _sample_truth(robot: RobotSpec, arm: Arm, rng: np.random.Generator) -> ArmTruth:
    def sample_per_joint(lower: float, upper: float) -> Array:
        return rng.uniform(lower, upper, robot.joint_count)

    effort_limit = robot.limits.effort
    return ArmTruth(
        payload_mass_kg=arm.rated_payload_kg * rng.uniform(0.1, 0.5),
        payload_center_m=rng.uniform([-0.03, -0.03, 0.02], [0.03, 0.03, 0.1]),
        friction=effort_limit * sample_per_joint(0.01, 0.04),
        damping=effort_limit * sample_per_joint(0.01, 0.04),
        armature=effort_limit * sample_per_joint(0.002, 0.008),
        backlash_rad=sample_per_joint(0.0001, 0.001),
        stiffness=effort_limit / sample_per_joint(0.04, 0.15),
        damping_ratio=sample_per_joint(0.6, 1.2),
        feeds_forward_velocity=rng.random() < 0.5,
        integral_rate_hz=rng.choice([0, 0, rng.uniform(1, 3)]),
        delay_s=rng.uniform(0.005, 0.04),
        position_sigma_rad=rng.uniform(1e-5, 1e-4),
    )


def _create_mujoco_model(
    robot: RobotSpec, arm: Arm, truth: ArmTruth, rng: np.random.Generator
) -> mujoco.MjModel:
    """Each link's mass and inertia also differ from the URDF's, by up to 10%."""
    spec = mujoco.MjSpec.from_string(_simplify_urdf(robot.model.urdf, arm.joint_names))
    spec.compiler.fusestatic = False
    spec.option.timestep = TIME_STEP_S
    for body in spec.bodies[1:]:
        mass_factor = rng.uniform(0.9, 1.1)
        body.mass *= mass_factor
        body.fullinertia *= mass_factor
    spec.body(arm.flange_link).add_body(
        name="payload",
        ipos=truth.payload_center_m,
        mass=truth.payload_mass_kg,
        inertia=[truth.payload_mass_kg * PAYLOAD_GYRATION_RADIUS_M**2] * 3,
        explicitinertial=True,
    )
    for index, name in enumerate(arm.joint_names):
        motor = spec.joint(name)
        motor.parent.add_joint(
            name=f"{name}/backlash",
            axis=motor.axis,
            range=truth.backlash_rad[index] * np.array([-1, 1]),
            limited=True,
            armature=BACKLASH_ARMATURE_KG_M2,
            solref_limit=[2 * TIME_STEP_S, 1],
            solimp_limit=[0.99, 0.999, 0.001, 0.5, 2],
        )
        motor.solimp_friction = [0.99, 0.999, 0.001, 0.5, 2]
        motor.solref_friction = [2 * TIME_STEP_S, 1]
    model = spec.compile()
    motor_indices = [model.joint(name).dofadr[0] for name in arm.joint_names]
    model.dof_damping[motor_indices] = truth.damping
    model.dof_armature[motor_indices] = truth.armature
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return model


def _simplify_urdf(urdf: str, joint_names: tuple[str, ...]) -> str:
    """Return `urdf` without shapes, and with every joint fixed that is not in `joint_names`."""
    root = ElementTree.fromstring(urdf)
    for parent in [*root.findall("link"), *root.findall("joint")]:
        for element in list(parent):
            if element.tag in ("visual", "collision", "mimic"):
                parent.remove(element)
    for joint in root.findall("joint"):
        if joint.get("name") not in joint_names:
            joint.set("type", "fixed")
    return ElementTree.tostring(root, encoding="unicode")

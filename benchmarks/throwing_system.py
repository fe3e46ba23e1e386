"""The simulated robot of `examples/throw`, on a virtual clock and without ROS."""

import numpy as np

from benchmarks.panda_system import evaluate_recording
from bpe_ros.core.arrays import Array
from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.core.trajectory import COMMAND, JOINT_EFFORT, Trajectory
from bpe_ros.hardware.simulated_robot import SimulatedRobot
from bpe_ros.policies.base import OpenLoopPolicy
from bpe_ros.robot.joint_trajectory import compute_spline_delay, create_spline_trajectory
from bpe_ros.settings import Settings
from bpe_ros.settings.hardware import SimulatedRobotSettings
from bpe_ros.simulation.evaluator import EvaluationResult, Evaluator
from bpe_ros.training.problem import Problem

BALL_NAME = "ball"
START_DELAY_PERIODS = 10
TIME_TOLERANCE_S = 1e-6


class ThrowingSystem(Evaluator):
    """A robot with more mass, delay and friction than its URDF, sampled from `settings.seed`."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        rng = np.random.default_rng(settings.seed)
        perturbed_settings = settings.replace(
            sim_mass=rng.uniform(1.1, 1.4),
            sim_delay=rng.uniform(0.02, 0.06),
            sim_friction=rng.uniform(0, 0.01),
            sim_position_noise=2e-4,
            sim_velocity_noise=5e-3,
        )
        self.task = problem.robot_task
        self._simulated_robot = SimulatedRobot(
            self.task,
            problem.dynamics_model.get_most_likely_dynamics(self.task.robot),
            perturbed_settings.get_group(SimulatedRobotSettings),
            seed=settings.seed,
            start_time=1.0,
        )

    def evaluate_candidates(
        self, policy: OpenLoopPolicy, candidates: Array, conditions: EpisodeConditions
    ) -> EvaluationResult:
        """Run one episode of one candidate, as a robot does."""
        return evaluate_recording(self.task, self.follow_path(policy.compute_path(candidates[0])))

    def follow_path(self, path: Array) -> Trajectory:
        """Return the measured episode for (steps + 1, joints) desired positions."""
        simulated_robot = self._simulated_robot
        start_time = self._start_throw(path)
        samples = []
        for sample_time in start_time + self.task.time:
            while simulated_robot.time < sample_time - TIME_TOLERANCE_S:
                simulated_robot.advance_time()
            samples.append(simulated_robot.read_signals())
        signals = {name: np.array([sample[name] for sample in samples]) for name in samples[0]}
        signals[COMMAND] = path[1:]
        signals[JOINT_EFFORT] = np.zeros_like(path[1:])
        return Trajectory(self.task.joint_names, self.task.time, signals)

    def _start_throw(self, path: Array) -> float:
        """Reset the robot, schedule the motion and the release, and return the start time."""
        robot = self.task.robot
        simulated_robot = self._simulated_robot
        trajectory = create_spline_trajectory(path, robot.control_period, robot.driven_limits)
        simulated_robot.reset()
        start_time = simulated_robot.time + START_DELAY_PERIODS * robot.control_period
        simulated_robot.controller.handle_trajectory(
            robot.joint_names,
            trajectory,
            start_time=start_time - compute_spline_delay(trajectory),
            arrival_time=simulated_robot.time,
        )
        simulated_robot.release_object(BALL_NAME, start_time + robot.scene.release_times[BALL_NAME])
        return start_time

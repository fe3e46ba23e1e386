"""A trajectory file, and a robot with SciPy's linear servos that follows it."""

from pathlib import Path

import numpy as np
from scipy.signal import lsim

from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.core.trajectory import (
    COMMAND,
    JOINT_EFFORT,
    JOINT_POSITION,
    JOINT_VELOCITY,
    Trajectory,
)
from bpe_ros.simulation.evaluator import EpisodeRecord, EvaluationResult, Evaluator
from test.support.robots import create_task_settings
from test.support.training import CrashError

TIME_S = np.linspace(0, 2, 101)
PATH = np.outer(1 - np.cos(np.pi * TIME_S), [0.3, -0.2]) + np.array([0.1, 0.8])


def create_track_settings(path=PATH, **setting_overrides):
    """Write `path` as the trajectory of the two-link robot, and return the settings."""
    rows = np.column_stack([TIME_S, path])
    np.savetxt(Path("path.csv"), rows, delimiter=",", header="time,shoulder,elbow", comments="")
    defaults = {"task": "track", "trajectory": "path.csv", "goal": None, "run_dir": "run"}
    return create_task_settings(**defaults | setting_overrides)


class LinearServoRobot(Evaluator):
    """Each joint has the transfer function `system` and a delay, and sags by `sag_rad`.

    Attributes:
        commands, positions: the (steps + 1, joints) arrays of each episode so far.
    """

    def __init__(self, task, system, delay_s=0.02, sag_rad=0.0, failing_episodes=(), crash_at=None):
        self.task = task
        self.system = system
        self.delay_s = delay_s
        self.sag_rad = sag_rad
        self.failing_episodes = failing_episodes
        self.crash_at = crash_at
        self.commands = []
        self.positions = []

    def evaluate_candidates(self, policy, candidates, conditions):
        episode_number = len(self.commands) + 1
        if episode_number == self.crash_at:
            raise CrashError
        task = self.task
        command = policy.compute_path(candidates[0])
        position = np.column_stack([self._simulate_joint(column) for column in command.T])
        self.commands.append(command)
        self.positions.append(position)
        if episode_number in self.failing_episodes:
            return EvaluationResult.from_episode(-np.inf, Fault(FaultCode.SPEED_LIMIT, "too fast"))
        signals = {
            JOINT_POSITION: position,
            JOINT_VELOCITY: np.gradient(position, task.time, axis=0),
            COMMAND: command[1:],
            JOINT_EFFORT: np.zeros_like(command[1:]),
        }
        recording = Trajectory(task.joint_names, task.time, signals)
        episode_return = task.compute_returns(recording).item()
        return EvaluationResult.from_episode(episode_return, record=EpisodeRecord(recording))

    def compute_errors(self):
        """Return the RMS joint error of each episode."""
        errors = (
            np.array(self.positions)[:, self.task.scored_samples] - self.task.reference.position
        )
        return np.sqrt(np.mean(errors**2, axis=(1, 2)))

    def _simulate_joint(self, command):
        time = self.task.time
        delayed_command = np.interp(time - self.delay_s, time, command)
        _, response, _ = lsim(self.system, delayed_command - command[0], time)
        return command[0] + response - self.sag_rad

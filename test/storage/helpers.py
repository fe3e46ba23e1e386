"""Creates stored runs and controllers for tests, without training."""

from pathlib import Path

import numpy as np
import yaml

from bpe_ros.core.parameterization import Solution
from bpe_ros.policies.network import NetworkPolicy
from bpe_ros.storage.controller import Controller
from bpe_ros.storage.run_directory import create_run_directory
from bpe_ros.storage.snapshot import create_snapshot

SUBCLASS_CODE = """
import numpy as np

import bpe_ros

class ReachTask(bpe_ros.Task):
    def observe(self, position, velocity):
        return self.goal - position

    def reward(self, episode):
        return -abs(episode.position - self.goal).sum(axis=1)
"""


def create_stored_run(settings, data_paths=()):
    """Return the directory `run`, with `settings` and a snapshot."""
    run = create_run_directory(Path("run").absolute(), settings.task)
    create_snapshot(settings, run.path, data_paths)
    run.save_settings(settings)
    return run


def create_linear_controller(observation=None, joints=("shoulder", "elbow")):
    """Return a controller whose command is the tanh of the sum of its two inputs."""
    policy = NetworkPolicy(
        hidden_count=0,
        center=(0.0, 0.0),
        scale=(1.0, 1.0),
        lower=(-1.0,),
        upper=(1.0,),
        observation=observation,
    )
    return Controller(Solution(policy, np.array([[1.0, 1.0, 0.0]])), joints, control_period=0.02)


def update_yaml_file(path, **changes):
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | changes))


def update_array_file(path, **changes):
    np.savez(path, **dict(np.load(path)) | changes)


def read_directory_contents(path):
    return {file.name: file.read_bytes() for file in path.iterdir() if file.is_file()}

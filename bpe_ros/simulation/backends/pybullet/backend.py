"""The PyBullet backend. It applies the same drive model as the compiled backend."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.kernels.external_drives import ExternalDrives
from bpe_ros.kernels.model import StepSamples
from bpe_ros.robot.spec import RobotSpec
from bpe_ros.signals.base import SimulatedState
from bpe_ros.simulation.backends.base import (
    BatchConditions,
    PhysicsBackend,
    compute_initial_command,
    create_batch_model,
)
from bpe_ros.simulation.backends.pybullet.config import DEFAULT_PYBULLET_CONFIG, PyBulletConfig
from bpe_ros.simulation.backends.pybullet.multibodies import PrincipalInertials
from bpe_ros.simulation.backends.pybullet.worlds import BatchWorlds, ContactWorlds, SharedWorlds


class PyBulletBackend(PhysicsBackend):
    """Simulates contact if the robot's scene needs it."""

    supports_contact = True

    def __init__(self, robot: RobotSpec, config: PyBulletConfig = DEFAULT_PYBULLET_CONFIG) -> None:
        self._robot = robot
        self._drives = ExternalDrives(create_batch_model(robot))
        self._worlds: BatchWorlds
        if robot.scene.needs_contact_physics:
            self._worlds = ContactWorlds(robot, config)
        else:
            self._worlds = SharedWorlds(robot, config)
        self._time_step = robot.control_period / robot.substep_count
        self._release_times: dict[str, float] = {}

    @property
    def max_batch_size(self) -> int:
        return self._worlds.max_batch_size

    def reset(self, conditions: BatchConditions) -> None:
        initial_command = compute_initial_command(self._robot, conditions)
        self._drives.reset(
            conditions.position, conditions.velocity, conditions.dynamics, initial_command
        )
        dynamics = conditions.dynamics.broadcast_batch(len(conditions.position))
        inertials = PrincipalInertials.from_inertials(dynamics.inertial)
        self._worlds.reset(conditions, inertials, self._drives.has_motors)
        self._position = np.array(conditions.position, float)
        self._velocity = np.array(conditions.velocity, float)
        self._poses = self._worlds.get_poses()
        self._release_times = self._robot.scene.release_times

    def get_state(self) -> SimulatedState:
        return SimulatedState(position=self._position, velocity=self._velocity, poses=self._poses)

    def step(self, commands: Array) -> StepSamples:
        episode_count, driven_count, step_count, _ = commands.shape
        joint_count = self._position.shape[1]
        samples = StepSamples.allocate(episode_count, joint_count, driven_count, step_count)
        samples.command[...] = commands[..., 0]
        poses = []
        for step in range(step_count):
            self._drives.send_commands(commands[:, :, step])
            effort = self._advance_control_period()
            samples.effort[..., step] = effort[:, :driven_count]
            samples.position[..., step] = self._position
            samples.velocity[..., step] = self._velocity
            if self._poses is not None:
                poses.append(self._poses)
        if not poses:
            return samples
        return replace(samples, poses=np.stack(poses, axis=1))

    def set_release_times(self, release_times: Mapping[str, float]) -> None:
        self._release_times = dict(release_times)

    def close(self) -> None:
        self._worlds.close()

    def _advance_control_period(self) -> Array:
        """Update the state, and return the (episodes, joints) mean efforts of the drives."""
        drives = self._drives
        substep_count = self._robot.substep_count
        total_effort: Array | float = 0.0
        for _ in range(substep_count):
            if self._release_times:
                self._release_due_objects()
            states = self._worlds.step(drives.compute_forces())
            effort = drives.complete_substep(states.position, states.velocity, states.motor_force)
            total_effort = total_effort + effort
        shape = self._position.shape
        self._position = states.position.reshape(shape)
        self._velocity = states.velocity.reshape(shape)
        self._poses = self._worlds.get_poses()
        return np.reshape(total_effort / substep_count, shape)

    def _release_due_objects(self) -> None:
        midpoint_time = (self._drives.substep_index + 0.5) * self._time_step
        names = [name for name, time in self._release_times.items() if time < midpoint_time]
        if names:
            self._worlds.release_objects(names)

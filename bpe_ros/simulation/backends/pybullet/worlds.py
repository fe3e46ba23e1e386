"""The PyBullet worlds that hold a batch of episodes, with or without contact."""

from abc import ABC, abstractmethod
from collections.abc import Collection

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.kernels.external_drives import JointForces, VelocityMotors
from bpe_ros.robot.spec import RobotSpec
from bpe_ros.simulation.backends.base import BatchConditions
from bpe_ros.simulation.backends.pybullet.collision_shapes import SceneShapes
from bpe_ros.simulation.backends.pybullet.config import PyBulletConfig
from bpe_ros.simulation.backends.pybullet.contact_world import ContactWorld
from bpe_ros.simulation.backends.pybullet.multibodies import (
    JointStates,
    PrincipalInertials,
    RobotMultibodies,
)
from bpe_ros.simulation.pybullet_client import PyBulletClient


class BatchWorlds(ABC):
    """Integrates the motion of a batch. Arrays of joints have shape (episodes * joints,)."""

    @property
    @abstractmethod
    def max_batch_size(self) -> int: ...

    @abstractmethod
    def reset(
        self, conditions: BatchConditions, inertials: PrincipalInertials, has_motors: bool
    ) -> None: ...

    @abstractmethod
    def step(self, forces: JointForces) -> JointStates:
        """Advance by one physics step."""

    def release_objects(self, names: Collection[str]) -> None:  # noqa: B027 - optional
        """Release each object in `names` that is still held."""

    def get_poses(self) -> Array | None:
        """Return the (episodes, free bodies, 7) poses, or None if there are no free bodies."""
        return None

    @abstractmethod
    def close(self) -> None: ...


class SharedWorlds(BatchWorlds):
    """Without contact: all episodes are in one world, which later batches reuse if they can."""

    def __init__(self, robot: RobotSpec, config: PyBulletConfig) -> None:
        self._robot = robot
        self._config = config
        self._clients: list[PyBulletClient] = []
        self._multibodies_by_key: dict[bytes, RobotMultibodies] = {}

    @property
    def max_batch_size(self) -> int:
        batch_size = self._config.max_batch_joint_count // self._robot.joint_count
        return max(self._config.min_batch_size, batch_size)

    def reset(
        self, conditions: BatchConditions, inertials: PrincipalInertials, has_motors: bool
    ) -> None:
        # PyBullet cannot change the center of mass or the principal axes of an existing link.
        key = inertials.centers.tobytes() + inertials.axes.tobytes() + bytes([has_motors])
        if key not in self._multibodies_by_key:
            if len(self._multibodies_by_key) == self._config.max_cached_world_count:
                self.close()
            client = PyBulletClient()
            self._clients.append(client)
            self._multibodies_by_key[key] = RobotMultibodies(
                client, self._robot, inertials, self._config, has_motors=has_motors
            )
        self._multibodies = self._multibodies_by_key[key]
        self._multibodies.reset(conditions.position, conditions.velocity, inertials)

    def step(self, forces: JointForces) -> JointStates:
        return self._multibodies.step(forces)

    def close(self) -> None:
        self._multibodies_by_key.clear()
        while self._clients:
            self._clients.pop().close()


class ContactWorlds(BatchWorlds):
    """With contact: each episode has a new world, since PyBullet caches earlier contacts."""

    def __init__(self, robot: RobotSpec, config: PyBulletConfig) -> None:
        self._robot = robot
        self._config = config
        self._shapes = SceneShapes(robot.scene, config)
        self._clients: list[PyBulletClient] = []
        self._worlds: list[ContactWorld] = []

    @property
    def max_batch_size(self) -> int:
        return self._config.contact_batch_size

    def reset(
        self, conditions: BatchConditions, inertials: PrincipalInertials, has_motors: bool
    ) -> None:
        episode_count = len(conditions.position)
        while len(self._clients) < episode_count:
            self._clients.append(PyBulletClient())
        self._worlds = [
            ContactWorld(
                self._clients[episode],
                self._robot,
                self._shapes,
                self._config,
                position=conditions.position[episode],
                velocity=conditions.velocity[episode],
                inertials=inertials.select_copies(slice(episode, episode + 1)),
            )
            for episode in range(episode_count)
        ]

    def step(self, forces: JointForces) -> JointStates:
        joint_count = self._robot.joint_count
        states = []
        for episode, world in enumerate(self._worlds):
            joint_range = slice(episode * joint_count, (episode + 1) * joint_count)
            states.append(world.step(_select_joint_forces(forces, joint_range)))
        return JointStates(
            position=np.concatenate([state.position for state in states]),
            velocity=np.concatenate([state.velocity for state in states]),
            motor_force=np.concatenate([state.motor_force for state in states]),
        )

    def release_objects(self, names: Collection[str]) -> None:
        for world in self._worlds:
            world.release_objects(names)

    def get_poses(self) -> Array | None:
        if not self._robot.scene.free_body_names:
            return None
        return np.array([world.get_poses() for world in self._worlds])

    def close(self) -> None:
        while self._clients:
            self._clients.pop().close()


def _select_joint_forces(forces: JointForces, joint_range: slice) -> JointForces:
    motors = forces.motors
    if motors is not None:
        motors = VelocityMotors(
            target_velocity=motors.target_velocity[joint_range],
            max_force=motors.max_force[joint_range],
        )
    return JointForces(force=forces.force[joint_range], motors=motors)

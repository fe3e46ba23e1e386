"""Physics backends. A new one is a subclass of `PhysicsBackend`, and one line in the registry."""

from typing import TYPE_CHECKING

from bpe_ros.core.registry import Registry

if TYPE_CHECKING:
    from bpe_ros.robot.spec import RobotSpec
    from bpe_ros.simulation.backends.base import PhysicsBackend

COMPILED_BACKEND = "fast"
PYBULLET_BACKEND = "pybullet"

PHYSICS_BACKENDS: Registry[type["PhysicsBackend"]] = Registry(
    {
        PYBULLET_BACKEND: "bpe_ros.simulation.backends.pybullet.backend:PyBulletBackend",
        COMPILED_BACKEND: "bpe_ros.simulation.backends.compiled:CompiledBackend",
    }
)
"""The backend class for each value of the setting `backend`."""


def create_backend(robot: "RobotSpec", backend_name: str = COMPILED_BACKEND) -> "PhysicsBackend":
    """Return the named backend, or PyBullet if the scene needs contact that it lacks."""
    backend_class = PHYSICS_BACKENDS[backend_name]
    if robot.scene.needs_contact_physics and not backend_class.supports_contact:
        backend_class = PHYSICS_BACKENDS[PYBULLET_BACKEND]
    return backend_class(robot)

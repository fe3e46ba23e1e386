"""Selects the backend of a task, and creates its evaluator."""

from bpe_ros.core.errors import BpeError
from bpe_ros.settings import Settings
from bpe_ros.simulation.backends import PHYSICS_BACKENDS, PYBULLET_BACKEND
from bpe_ros.simulation.dynamics_model import DynamicsModel
from bpe_ros.simulation.evaluator import Evaluator
from bpe_ros.simulation.simulator import Simulator
from bpe_ros.tasks.base import EnvironmentTask, Task
from bpe_ros.tasks.robot import RobotTask

GYMNASIUM_BACKEND = "gymnasium"
ROBOT_BACKEND = "robot"


def select_backend(task: Task, settings: Settings) -> str:
    """Return the name of the backend that runs `task`, or raise `BpeError` with the choices."""
    if _can_run_task(settings.backend, task):
        return settings.backend
    if settings.backend == PYBULLET_BACKEND:  # the default of the setting
        return task.backends[0]
    all_names = dict.fromkeys([*task.backends, *PHYSICS_BACKENDS])
    choices = " or ".join(name for name in all_names if _can_run_task(name, task))
    raise BpeError(f"backend {settings.backend} cannot run {settings.task}; use {choices}")


def require_simulated_backend(backend_name: str) -> None:
    """Raise `BpeError` if `backend_name` is `robot`, which needs the ROS nodes."""
    if backend_name == ROBOT_BACKEND:
        raise BpeError("backend robot needs the ROS nodes: use `bpe learn` without --no-ros")


def create_local_evaluator(
    task: Task, dynamics_model: DynamicsModel, backend_name: str
) -> Evaluator:
    """Return an evaluator that runs in this process. `backend_name` is from `select_backend`."""
    require_simulated_backend(backend_name)
    if backend_name == GYMNASIUM_BACKEND:
        from bpe_ros.simulation.gymnasium_evaluator import GymnasiumEvaluator

        assert isinstance(task, EnvironmentTask)
        return GymnasiumEvaluator(task)
    assert isinstance(task, RobotTask)
    return Simulator(task, dynamics_model, backend_name)


def _can_run_task(backend_name: str, task: Task) -> bool:
    """Any registered physics backend can replace PyBullet, if it supports the scene's contact."""
    if backend_name in task.backends:
        return True
    if backend_name not in PHYSICS_BACKENDS or PYBULLET_BACKEND not in task.backends:
        return False
    assert task.robot is not None
    if task.robot.scene.needs_contact_physics:
        return PHYSICS_BACKENDS[backend_name].supports_contact
    return True

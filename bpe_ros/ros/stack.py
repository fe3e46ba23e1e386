"""The nodes of a run. `bpe` and the launch files start the same stack."""

import itertools
import json
import os
import secrets
import signal
import socket
from collections.abc import Callable
from dataclasses import dataclass, replace

from bpe_ros.core.parameterization import Parameterization
from bpe_ros.hardware.deployment import (
    list_robot_nodes,
    load_checked_controller,
    load_deployable_solution,
    load_robot_problem,
)
from bpe_ros.hardware.preflight import load_robot_task
from bpe_ros.library.interpolation import load_interpolator
from bpe_ros.ros.environment import PARENT_PID_VARIABLE, acquire_machine_lock, get_domain_id
from bpe_ros.settings import DEFAULT_NAMESPACE, Settings
from bpe_ros.storage.run_directory import RunDirectory
from bpe_ros.storage.run_settings import load_resumed_settings
from bpe_ros.training.session import open_session
from bpe_ros.tuning.task import TuningTask
from bpe_ros.tuning.values import read_parameter_file

HOME_DECIMAL_COUNT = 4
MAX_RESTART_COUNT = 100
SHUTDOWN_TIMEOUT_S = 20  # the time that a node has to stop the robot and save a checkpoint

_namespace_locks: list[socket.socket] = []  # held until this process exits


@dataclass(frozen=True)
class NodeStack:
    """Nodes that have the same settings.

    Attributes:
        node_names: the names of the executables. When the first node exits, the other nodes are
            stopped in this order.
    """

    node_names: tuple[str, ...]
    settings: Settings

    @property
    def main_node_name(self) -> str:
        return self.node_names[0]

    def get_environment(self) -> dict[str, str]:
        """Return the environment variables that make a node exit when this process does."""
        return {PARENT_PID_VARIABLE: str(os.getpid())}

    def format_ros_arguments(self) -> list[str]:
        """Return the arguments after `--ros-args` that give a node its namespace and settings."""
        arguments = ["-r", f"__ns:={self.settings.namespace}"]
        # A node selects its transport from the argument `backend`, so it is always passed.
        parameter_values = self.settings.get_explicit_values() | {"backend": self.settings.backend}
        for name, value in parameter_values.items():
            if value is None:
                continue
            if isinstance(value, list | dict):  # a ROS parameter cannot be nested or mix types
                value = json.dumps(value)
            arguments += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
        return arguments


def create_learning_stack(settings: Settings) -> NodeStack:
    """Validate `settings`, and create the run directory from which the learner then resumes."""
    if settings.resume:
        settings = load_resumed_settings(settings)
    node_names = ["learner", "runner"]
    if settings.is_on_robot:
        node_names += list_robot_nodes(settings, is_learning=True)
    stack = _create_stack(node_names, settings)
    with open_session(stack.settings, _discover_parameters) as session:
        return replace(stack, settings=session.settings.replace(resume=True))


def create_identification_stack(settings: Settings) -> NodeStack:
    """Return the learning stack of the task `identify`. By default, home is where the robot is."""
    if settings.home is None and not settings.resume and not settings.sim_robot:
        from bpe_ros.ros.robot.current_position import read_current_position

        task = load_robot_task(settings)
        print(f"Reading home from {settings.joint_states_topic}", flush=True)
        position = read_current_position(task, settings).round(HOME_DECIMAL_COUNT)
        limits = task.robot.limits
        settings = settings.replace(home=position.clip(limits.lower, limits.upper).tolist())
    return create_learning_stack(settings)


def create_deployment_stack(settings: Settings) -> NodeStack:
    """Validate the run in `run_dir`. `settings` must come from `load_deployment_settings`."""
    run = RunDirectory(settings.run_dir or "")
    if settings.tune:
        load_checked_controller(run, None)
        read_parameter_file(run.path)
        return _create_stack(["controller"], settings)
    if settings.wait_for_targets:
        load_interpolator(run.path)
    elif not settings.follow:
        load_deployable_solution(load_robot_problem(settings), settings)
    return _create_stack(["controller", *list_robot_nodes(settings)], settings)


STACK_FACTORIES: dict[str, Callable[[Settings], NodeStack]] = {
    "learn": create_learning_stack,
    "identify": create_identification_stack,
    "deploy": create_deployment_stack,
}
"""The factory for each `bpe` command. It raises any `BpeError` before a node has started."""


def should_restart(node_name: str, exit_code: int, restart_count: int) -> bool:
    """Return whether to start a node again. Only a killed runner can rejoin its run."""
    is_killed_runner = node_name == "runner" and exit_code == -signal.SIGKILL
    return is_killed_runner and restart_count < MAX_RESTART_COUNT


def _create_stack(node_names: list[str], settings: Settings) -> NodeStack:
    """Add the viewer node if it is enabled, and fill in the settings `namespace` and `pair`."""
    if settings.rqt or settings.rviz:
        from bpe_ros.ros.learning.viewer import require_viewers

        require_viewers(settings)
        node_names = [*node_names, "viewer"]
    namespace = settings.namespace or _lock_free_namespace()
    pair = settings.pair or f"run_{secrets.token_hex(4)}"
    return NodeStack(
        node_names=tuple(node_names), settings=settings.replace(namespace=namespace, pair=pair)
    )


def _discover_parameters(task: TuningTask) -> Parameterization:
    """Call `discover_parameters`. The import is deferred, so only a tuning task loads rclpy."""
    from bpe_ros.ros.tuning.parameter_client import discover_parameters

    return discover_parameters(task)


def _lock_free_namespace() -> str:
    """Lock and return the first namespace that is unused on this machine, in this ROS domain."""
    numbered_namespaces = (f"{DEFAULT_NAMESPACE}_{number}" for number in itertools.count(2))
    namespace = DEFAULT_NAMESPACE
    while (lock := acquire_machine_lock(get_domain_id() + namespace)) is None:
        namespace = next(numbered_namespaces)
    _namespace_locks.append(lock)
    return namespace

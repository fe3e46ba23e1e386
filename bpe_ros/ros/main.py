"""The executable of every node: `python -m bpe_ros.ros.main NAME [--ros-args ...]`."""

import importlib
import os
import sys
from functools import partial

from bpe_ros.core.process import EXIT_INTERRUPTED, run_main
from bpe_ros.ros.environment import PARENT_PID_VARIABLE, require_ros, set_parent_death_signal

NODE_MODULES = {
    "learner": "bpe_ros.ros.learning.learner",
    "runner": "bpe_ros.ros.learning.runner",
    "viewer": "bpe_ros.ros.learning.viewer",
    "keeper": "bpe_ros.ros.tuning.keeper",
    "guard": "bpe_ros.ros.robot.guard",
    "sim_robot": "bpe_ros.ros.robot.simulated.sim_robot",
    "controller": "bpe_ros.ros.robot.controller",
}
"""The module of each executable. Each module has a function `run_node(node)`."""


def main(node_name: str) -> int:
    """Run a node until it finishes or is interrupted, and return the exit code."""
    exit_code = run_main(partial(_run_node, node_name))
    if exit_code == EXIT_INTERRUPTED and node_name != "learner":
        return 0  # a signal is the normal way to shut down the other nodes
    return exit_code


def _run_node(node_name: str) -> None:
    _exit_with_launcher()
    require_ros()
    from bpe_ros.ros.common.node import open_node

    with open_node(node_name, may_command_robot=_may_command_robot(node_name)) as node:
        importlib.import_module(NODE_MODULES[node_name]).run_node(node)


def _exit_with_launcher() -> None:
    """Make this process exit with its launcher. A terminated `ros2 launch` stops no nodes."""
    launcher_pid = os.environ.pop(PARENT_PID_VARIABLE, "")
    if not launcher_pid:
        return
    set_parent_death_signal()
    if os.getppid() != int(launcher_pid):  # the launcher exited before the signal was requested
        raise SystemExit(1)


def _may_command_robot(node_name: str) -> bool:
    """Return whether the node may publish robot commands.

    This uses `sys.argv`, because the settings can be read only after the node is created.
    """
    if node_name in ("guard", "controller"):
        return True
    arguments = [argument.replace('"', "") for argument in sys.argv]
    has_backend = any(argument.startswith("backend:=") for argument in arguments)
    return "backend:=robot" in arguments or not has_backend


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))

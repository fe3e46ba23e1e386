"""Runs a stack of nodes as child processes, without `ros2 launch`."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence

from bpe_ros.core.errors import BpeError
from bpe_ros.ros.environment import require_ros, set_default_discovery_range
from bpe_ros.ros.stack import SHUTDOWN_TIMEOUT_S, STACK_FACTORIES, NodeStack, should_restart
from bpe_ros.settings import Settings

POLL_PERIOD_S = 0.02

type Process = subprocess.Popen[bytes]


def run_stack(command: str, settings: Settings) -> int:
    """Run the nodes of a command in `STACK_FACTORIES`. No node outlives this process.

    Returns:
        The exit code of the stack's main node.

    Raises:
        BpeError: if the settings are invalid, another node exits first, or a node is killed.
    """
    require_ros()
    set_default_discovery_range()
    stack = STACK_FACTORIES[command](settings)
    processes: dict[str, Process] = {}
    try:
        for node_name in stack.node_names:
            processes[node_name] = _start_node(node_name, stack)
        exited_name = _wait_for_exit(processes)
        restart_count = 0
        while should_restart(exited_name, processes[exited_name].returncode, restart_count):
            print(f"the {exited_name} was killed; restarting it", file=sys.stderr)
            processes[exited_name] = _start_node(exited_name, stack)
            restart_count += 1
            exited_name = _wait_for_exit(processes)
    finally:
        _stop_processes(list(processes.values()))
    exit_code = processes[exited_name].returncode
    if exited_name == stack.main_node_name and exit_code >= 0:
        return exit_code
    raise BpeError(_format_failure(stack, exited_name, exit_code))


def _start_node(node_name: str, stack: NodeStack) -> Process:
    reads_scores = node_name == "runner" and stack.settings.ask
    executable = [sys.executable, "-m", "bpe_ros.ros.main", node_name]
    return subprocess.Popen(
        [*executable, "--ros-args", *stack.format_ros_arguments()],
        stdin=None if reads_scores else subprocess.DEVNULL,
        start_new_session=True,  # only this process receives Ctrl-C, and stops the nodes in order
        env=os.environ | stack.get_environment(),
    )


def _wait_for_exit(processes: Mapping[str, Process]) -> str:
    """Return the name of the first of `processes` that has exited."""
    while True:
        for node_name, process in processes.items():
            if process.poll() is not None:
                return node_name
        time.sleep(POLL_PERIOD_S)


def _stop_processes(processes: Sequence[Process]) -> None:
    """Stop the first two `processes` concurrently, and then the others in order.

    The runner, which may be moving a robot, must not wait for the learner to write its report.
    """
    _stop_concurrently(processes[:2])
    for process in processes[2:]:
        _stop_concurrently([process])


def _stop_concurrently(processes: Sequence[Process]) -> None:
    for process in processes:
        process.terminate()
        process.send_signal(signal.SIGCONT)  # a suspended process would not handle the signal
    for process in processes:
        try:
            process.wait(SHUTDOWN_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            message = f"process {process.pid} did not stop in {SHUTDOWN_TIMEOUT_S} s, and is killed"
            print(message, file=sys.stderr)
            process.kill()
            process.wait()


def _format_failure(stack: NodeStack, node_name: str, exit_code: int) -> str:
    if exit_code >= 0:
        message = f"the {node_name} stopped"
    else:
        message = f"the {node_name} died ({signal.strsignal(-exit_code)})"
    if stack.main_node_name == "learner":
        message += f"; continue with resume:=true run_dir:={stack.settings.run_dir}"
    return message

"""Shared code of the hardware benchmarks: real nodes on loopback, and a topic recorder."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import psutil
import rclpy
from rclpy.executors import SingleThreadedExecutor
from std_srvs.srv import Trigger

from benchmarks.processes import BPE_COMMAND, configure_ros_environment

DEFAULT_ROS_DOMAIN_ID = 69
NAMESPACE = f"/bench_{os.getpid()}"
SIMULATED_ROBOT_NAMESPACE = f"{NAMESPACE}/run/sim"
SIMULATED_ROBOT_ARGUMENTS = (
    "backend:=robot",
    "sim_robot:=true",
    "armed:=true",
    f"namespace:={NAMESPACE}",
    "pair:=run",
)
QUEUE_DEPTH = 1000
SPIN_TIMEOUT_S = 0.05
DEFAULT_TIMEOUT_S = 120
ARM_RESPONSE_TIMEOUT_S = 0.2


@contextmanager
def open_bpe_process(*arguments: object) -> Iterator[psutil.Popen]:
    """Start `bpe` with its output on stderr, and terminate it on exit."""
    configure_ros_environment(DEFAULT_ROS_DOMAIN_ID)
    with psutil.Popen([*BPE_COMMAND, *map(str, arguments)], stdout=sys.stderr) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                process.terminate()


def run_bpe(*arguments: object) -> None:
    """Run `bpe` with its output on stderr. Raises `CalledProcessError` if it fails."""
    with open_bpe_process(*arguments) as process:
        exit_code = process.wait()
    if exit_code != 0:
        raise subprocess.CalledProcessError(exit_code, process.args)


@dataclass(frozen=True)
class ReceivedMessage:
    """A ROS `message`, and its `receive_time` in seconds on the monotonic clock."""

    receive_time: float
    message: Any


class TopicRecorder:
    """A node that records one topic while it waits, and can arm the guard.

    Attributes:
        messages: the received messages, in order of arrival. The caller may clear the list.
    """

    def __init__(self, message_type: type, topic: str) -> None:
        configure_ros_environment(DEFAULT_ROS_DOMAIN_ID)
        if not rclpy.ok():
            rclpy.init()
        self.messages: list[ReceivedMessage] = []
        self._node = rclpy.create_node("recorder")
        self._node.create_subscription(message_type, topic, self._record_message, QUEUE_DEPTH)
        self._arm_client = self._node.create_client(Trigger, f"{NAMESPACE}/arm")
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self._node)

    def wait_until(self, predicate: Callable[[], bool], timeout: float = DEFAULT_TIMEOUT_S) -> bool:
        """Spin until `predicate` is true or `timeout` seconds pass, and return its last value."""
        deadline = time.monotonic() + timeout
        while not predicate():
            if time.monotonic() > deadline:
                return False
            self._executor.spin_once(SPIN_TIMEOUT_S)
        return True

    def record_messages(self, duration: float) -> list[ReceivedMessage]:
        """Return the messages of the next `duration` seconds."""
        self.messages.clear()
        self.wait_until(lambda: False, duration)
        return list(self.messages)

    def arm_guard(self) -> None:
        """Send one `arm` request, which the guard may refuse."""
        self.wait_until(self._arm_client.service_is_ready)
        future = self._arm_client.call_async(Trigger.Request())
        self.wait_until(future.done, ARM_RESPONSE_TIMEOUT_S)

    def close(self) -> None:
        self._executor.shutdown()
        self._node.destroy_node()

    def _record_message(self, message: Any) -> None:
        self.messages.append(ReceivedMessage(receive_time=time.monotonic(), message=message))

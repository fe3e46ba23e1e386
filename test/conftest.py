"""Fixtures that keep every ROS process of a test on loopback, in an otherwise unused domain."""

import itertools
import os
import socket
import sys

import pytest
from hypothesis import settings

from test.support.processes import LoggedProcess

pytest_plugins = ["test.scheduling"]

ROS_DOMAIN_IDS = range(70, 100)

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # tests run in parallel
os.environ.pop("ROS_STATIC_PEERS", None)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def ros_domain(monkeypatch, tmp_path_factory):
    """Select a ROS domain that no other test on this machine is using, and an empty ROS_HOME."""
    pytest.importorskip("rclpy")
    monkeypatch.setenv("ROS_HOME", str(tmp_path_factory.mktemp("ros_home")))
    first_index = os.getpid() % len(ROS_DOMAIN_IDS)
    domain_ids = itertools.chain(ROS_DOMAIN_IDS[first_index:], ROS_DOMAIN_IDS[:first_index])
    with socket.socket(socket.AF_UNIX) as lock:
        for domain_id in domain_ids:
            try:
                lock.bind(f"\0bpe_ros_test/{domain_id}")  # an abstract socket, used as a lock
                break
            except OSError:
                continue
        else:
            pytest.fail(f"every ROS domain in {ROS_DOMAIN_IDS} is in use")
        monkeypatch.setenv("ROS_DOMAIN_ID", str(domain_id))
        # A node stack that the test creates would lock its namespace until pytest exits.
        namespace_locks = []
        monkeypatch.setattr("bpe_ros.ros.stack._namespace_locks", namespace_locks)
        yield domain_id
        for namespace_lock in namespace_locks:
            namespace_lock.close()


@pytest.fixture
def start_process(tmp_path_factory):
    """Return a function that starts a command. Its processes are killed after the test."""
    log_directory = tmp_path_factory.mktemp("logs")
    processes = []

    def start_logged_process(*arguments):
        processes.append(LoggedProcess(arguments, log_directory / f"{len(processes)}.log"))
        return processes[-1]

    yield start_logged_process
    for process in processes:
        process.kill_tree()


@pytest.fixture
def start_bpe(start_process):
    """Return a function that starts the `bpe` command."""
    return lambda *arguments: start_process(sys.executable, "-m", "bpe_ros", *arguments)


@pytest.fixture
def start_node(start_process, ros_domain):
    """Return a function that starts one node, with settings as ROS parameters."""

    def start_node_process(node_name, **parameter_values):
        arguments = [sys.executable, "-m", "bpe_ros.ros.main", node_name, "--ros-args"]
        for name, value in parameter_values.items():
            arguments += ["-p", f"{name}:={value}"]
        return start_process(*arguments)

    return start_node_process


@pytest.fixture
def probe(ros_domain):
    """Return a `ProbeNode` in the test's process."""
    from test.support.probe_node import open_probe_node

    with open_probe_node(ros_domain) as node:
        yield node

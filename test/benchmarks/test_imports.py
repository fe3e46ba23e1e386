"""Imports every benchmark module, to detect interface changes that break a benchmark."""

import importlib
import os

import pytest

from benchmarks.paths import REPOSITORY_DIRECTORY

MODULE_NAMES = sorted(path.stem for path in (REPOSITORY_DIRECTORY / "benchmarks").glob("*.py"))
# A module is skipped if one of these is missing. Any other import error fails the test.
OPTIONAL_PACKAGES = {
    "cma",
    "mujoco",
    "rclpy",
    "sensor_msgs",
    "stable_baselines3",
    "std_msgs",
    "std_srvs",
    "toppra",
    "torch",
}


@pytest.mark.parametrize("module_name", MODULE_NAMES)
def test_module_imports_without_changing_the_ros_domain(module_name, monkeypatch):
    monkeypatch.delenv("ROS_DOMAIN_ID", raising=False)
    try:
        importlib.import_module(f"benchmarks.{module_name}")
    except ModuleNotFoundError as error:
        if error.name not in OPTIONAL_PACKAGES:
            raise
        pytest.skip(f"{error.name} is not installed")
    assert "ROS_DOMAIN_ID" not in os.environ

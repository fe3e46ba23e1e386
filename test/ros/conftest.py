"""The tests in this directory need rclpy."""

import importlib.util

collect_ignore_glob = ["*"] if importlib.util.find_spec("rclpy") is None else []

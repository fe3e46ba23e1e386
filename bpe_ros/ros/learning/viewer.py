"""The viewer node: starts rqt_plot and RViz once the run's topics exist."""

import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import yaml
from ament_index_python import PackageNotFoundError, get_package_prefix

from bpe_ros.core.errors import BpeError
from bpe_ros.hardware.wiring import create_wiring
from bpe_ros.ros.common.node import SettingsNode
from bpe_ros.ros.learning.topic_names import (
    METRICS_NAMESPACE,
    PLAYBACK_STATE_TOPIC,
    ROBOT_DESCRIPTION_TOPIC,
)
from bpe_ros.settings import Settings
from bpe_ros.tasks import create_task
from bpe_ros.tasks.robot import RobotTask

PLOTTED_METRICS = ("return_mean", "return_best", "controller_return")
CAMERA_DISTANCE_M = 3.5

Command = list[str]


def require_viewers(settings: Settings) -> None:
    """Raise `BpeError` if a viewer that `settings` enable could not start."""
    if settings.rqt:
        _find_executable("rqt_plot")
    if settings.rviz:
        _find_executable("rviz2")
        _find_executable("robot_state_publisher")
        _load_robot_task(settings)


def run_node(node: SettingsNode) -> None:
    """Run the viewers until the node is interrupted. A viewer's exit does not end the run."""
    with ExitStack() as resources:
        commands = []
        if node.settings.rviz:
            config_directory = Path(resources.enter_context(tempfile.TemporaryDirectory()))
            commands += _create_rviz_commands(node, config_directory)
        if node.settings.rqt:
            commands.append(_create_plot_command(node))
        processes = {}
        for command in commands:
            process = resources.enter_context(subprocess.Popen(command))
            resources.callback(process.terminate)
            processes[Path(command[0]).name] = process
        while True:
            node.spin_once()
            for name, process in list(processes.items()):
                exit_code = process.poll()
                if exit_code is None:
                    continue
                del processes[name]
                if exit_code != 0:
                    node.get_logger().error(f"{name} died with code {exit_code}; the run continues")


def _create_plot_command(node: SettingsNode) -> Command:
    """Return the rqt_plot command once the metrics have publishers: it ignores unknown topics."""
    topics = [f"{node.get_namespace()}/{METRICS_NAMESPACE}/{name}" for name in PLOTTED_METRICS]
    while not all(node.count_publishers(topic) for topic in topics):
        node.spin_once()
    fields = [f"{topic}/data" for topic in topics]
    return [_find_executable("rqt_plot"), *fields]


def _create_rviz_commands(node: SettingsNode, config_directory: Path) -> list[Command]:
    """Return the commands that start robot_state_publisher and RViz in the run's namespace."""
    task = _load_robot_task(node.settings)
    namespace = node.get_namespace()
    rviz_config_path = config_directory / "view.rviz"
    rviz_config = _create_rviz_config(namespace, task.robot.model.root_link)
    rviz_config_path.write_text(yaml.safe_dump(rviz_config))
    parameter_path = config_directory / "model.yaml"
    parameters = {"robot_description": task.robot.model.urdf}
    parameter_path.write_text(yaml.safe_dump({"/**": {"ros__parameters": parameters}}))

    remappings = [f"__ns:={namespace}", "/tf:=tf", "/tf_static:=tf_static"]
    if node.settings.is_on_robot:
        wiring = create_wiring(task.robot, task.signal_sources, node.settings)
        remappings.append(f"{PLAYBACK_STATE_TOPIC}:={wiring.state_topic}")
    ros_arguments = ["--ros-args"]
    for remapping in remappings:
        ros_arguments += ["-r", remapping]
    state_publisher = _find_executable("robot_state_publisher")
    return [
        [state_publisher, *ros_arguments, "--params-file", str(parameter_path)],
        [_find_executable("rviz2"), "-d", str(rviz_config_path), *ros_arguments],
    ]


def _create_rviz_config(namespace: str, fixed_frame: str) -> dict[str, Any]:
    grid_display = {"Class": "rviz_default_plugins/Grid", "Name": "Grid", "Enabled": True}
    robot_display = {
        "Class": "rviz_default_plugins/RobotModel",
        "Name": "Robot",
        "Enabled": True,
        "Description Source": "Topic",
        "Description Topic": {
            "Value": f"{namespace}/{ROBOT_DESCRIPTION_TOPIC}",
            "Durability Policy": "Transient Local",
        },
    }
    camera = {"Class": "rviz_default_plugins/Orbit", "Distance": CAMERA_DISTANCE_M}
    return {
        "Visualization Manager": {
            "Global Options": {"Fixed Frame": fixed_frame},
            "Displays": [grid_display, robot_display],
            "Tools": [{"Class": "rviz_default_plugins/MoveCamera"}],
            "Views": {"Current": camera},
        }
    }


def _load_robot_task(settings: Settings) -> RobotTask:
    task = create_task(settings)
    if not isinstance(task, RobotTask):
        raise BpeError("rviz:=true needs a task with a URDF")
    return task


def _find_executable(package: str) -> str:
    """Return the path of the executable that has the name of its ROS `package`."""
    try:
        path = shutil.which(package, path=Path(get_package_prefix(package), "lib", package))
    except (PackageNotFoundError, OSError):
        path = None
    if path is None:
        raise BpeError(f"{package} is not installed, or its ROS installation is not sourced")
    return path

"""A stack of nodes as a launch description."""

from typing import Any

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch_ros.actions import Node

from bpe_ros.core.errors import BpeError
from bpe_ros.core.process import EXIT_INTERRUPTED
from bpe_ros.core.status import enable_status_output
from bpe_ros.ros.stack import SHUTDOWN_TIMEOUT_S, STACK_FACTORIES, NodeStack, should_restart
from bpe_ros.settings import Settings
from bpe_ros.storage.run_settings import load_command_settings


def create_launch_description(command: str) -> LaunchDescription:
    """Return the description that starts the nodes of a command in `STACK_FACTORIES`.

    Every setting is a launch argument, and an argument that is not a setting is an error.
    """
    create_stack = STACK_FACTORIES[command]
    enable_status_output()

    def start_nodes(context: LaunchContext) -> list[Node]:
        overrides = {name: text for name, text in context.launch_configurations.items() if text}
        stack = create_stack(load_command_settings(command, None, overrides))
        return [_create_node_action(name, stack, restart_count=0) for name in stack.node_names]

    descriptions = {"config": "A YAML file of settings, which the other arguments override."}
    for name, field in Settings.model_fields.items():
        descriptions[name] = field.description or ""
    arguments = [
        DeclareLaunchArgument(name, default_value="", description=description)
        for name, description in descriptions.items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=start_nodes)])


def _create_node_action(node_name: str, stack: NodeStack, restart_count: int) -> Node:
    def handle_exit(event: Any, context: LaunchContext) -> list[Any]:
        """Return the next launch actions. An exception makes launch stop with exit code 1."""
        if context.is_shutdown:
            return []
        if should_restart(node_name, event.returncode, restart_count):
            return [_create_node_action(node_name, stack, restart_count + 1)]
        if event.returncode not in (0, EXIT_INTERRUPTED):
            raise BpeError(f"the {node_name} failed with exit code {event.returncode}")
        if node_name != stack.main_node_name:
            raise BpeError(f"the {node_name} stopped before the {stack.main_node_name} finished")
        return [Shutdown(reason=f"the {node_name} finished")]

    return Node(
        package="bpe_ros",
        executable=node_name,
        ros_arguments=stack.format_ros_arguments(),
        additional_env=stack.get_environment(),
        output="screen",
        sigterm_timeout=str(SHUTDOWN_TIMEOUT_S),
        on_exit=handle_exit,
    )

"""The main node of every executable: settings as ROS parameters, spinning and diagnostics."""

import array
import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from bpe_ros.core.faults import Fault
from bpe_ros.core.process import shutdown_requested
from bpe_ros.ros.common.qos import DEFAULT_QUEUE_DEPTH
from bpe_ros.ros.common.transport import disable_shared_memory, select_fastdds_profile
from bpe_ros.settings import DEFAULT_NAMESPACE, Settings
from bpe_ros.settings.loading import load_settings
from bpe_ros.storage.run_settings import load_resumed_settings

DIAGNOSTICS_TOPIC = "/diagnostics"
FAULT_CODE_KEY = "fault_code"


class SettingsNode(Node):
    """A node whose parameters are the settings, which are fixed when it starts.

    Attributes:
        creation_time: the time of the node's creation, in seconds on the monotonic clock.
    """

    def __init__(self, name: str, namespace: str, settings: Settings | None = None) -> None:
        """If `settings` is None, load the settings from the node's parameter overrides."""
        super().__init__(
            name, namespace=namespace, automatically_declare_parameters_from_overrides=True
        )
        self.creation_time = time.monotonic()
        if settings is None:
            settings = load_settings(overrides=self._read_overrides())
        if settings.resume:
            settings = load_resumed_settings(settings)
        self.settings = settings
        self._declare_remaining_parameters()
        self._diagnostics_publisher = self.create_publisher(
            DiagnosticArray, DIAGNOSTICS_TOPIC, DEFAULT_QUEUE_DEPTH
        )
        self._node_executor = SingleThreadedExecutor()
        self._node_executor.add_node(self)

    def spin_once(self, timeout_s: float = 0.1) -> None:
        """Wait at most `timeout_s` for one callback, and run it."""
        if shutdown_requested.is_set():  # a callback can discard the signal's KeyboardInterrupt
            raise KeyboardInterrupt
        self._node_executor.spin_once(timeout_s)

    def spin(self) -> None:
        """Run callbacks until the process is interrupted."""
        while True:
            self.spin_once()

    def get_paired_name(self, name: str) -> str:
        """Prefix a topic or service `name` with the setting `pair`, which is unique to a run."""
        if self.settings.pair:
            return f"{self.settings.pair}/{name}"
        return name

    def resolve_paired_topic(self, name: str) -> str:
        """Return the absolute form of `get_paired_name(name)`, for use by an auxiliary node."""
        return self.resolve_topic_name(self.get_paired_name(name))

    def publish_diagnostics(
        self,
        message: str,
        level: bytes = DiagnosticStatus.OK,
        fault: Fault | None = None,
        values: Mapping[str, object] | None = None,
    ) -> None:
        """Publish the node's state on `/diagnostics`.

        Args:
            message: the status text, which is for display only.
            level: the severity, which is a constant of `DiagnosticStatus`.
            fault: the fault whose code is published under the key `fault_code`.
            values: additional key-value pairs of the status.
        """
        key_values = [KeyValue(key=key, value=str(value)) for key, value in (values or {}).items()]
        if fault is not None:
            key_values.append(KeyValue(key=FAULT_CODE_KEY, value=fault.code.value))
        status = DiagnosticStatus(
            level=level,
            name=self.get_fully_qualified_name(),
            message=message,
            hardware_id=self.settings.backend,
            values=key_values,
        )
        diagnostics = DiagnosticArray(status=[status])
        diagnostics.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics_publisher.publish(diagnostics)

    def _read_overrides(self) -> dict[str, Any]:
        """Return the parameter overrides. A mapping that ROS flattened to `a.b` is nested again."""
        overrides: dict[str, Any] = {}
        for full_name, parameter in self.get_parameters_by_prefix("").items():
            setting_name, _, key = full_name.partition(".")
            value: Any = parameter.value
            if isinstance(value, array.array):
                value = value.tolist()
            if key and setting_name != "params":
                overrides[setting_name] = overrides.get(setting_name, {}) | {key: value}
            else:
                overrides[full_name] = value
        if overrides.get("use_sim_time") is False:  # rclpy declares it even without an override
            del overrides["use_sim_time"]
        return overrides

    def _declare_remaining_parameters(self) -> None:
        for name, value in self.settings.model_dump(mode="json").items():
            if self.has_parameter(name):
                continue
            if isinstance(value, list | dict):
                value = json.dumps(value)
            description = Settings.model_fields[name].description or ""
            descriptor = ParameterDescriptor(description=description, dynamic_typing=True)
            self.declare_parameter(name, value, descriptor)
        rejection = SetParametersResult(successful=False, reason="settings are fixed at the start")
        self.add_on_set_parameters_callback(lambda _: rejection)


class AuxiliaryNode(Node):
    """An additional node in a process, which ignores `--ros-args` and has no parameter services."""

    def __init__(
        self, name: str, namespace: str = "/", context: rclpy.Context | None = None
    ) -> None:
        super().__init__(
            name,
            namespace=namespace,
            context=context,
            use_global_arguments=False,
            enable_rosout=False,
            start_parameter_services=False,
        )


@contextmanager
def open_node(
    name: str, settings: Settings | None = None, may_command_robot: bool = False
) -> Iterator[SettingsNode]:
    """Initialize rclpy, and create the main node of this process.

    A signal does not shut down the context, so that the node can still send a last command.

    Args:
        name: the name of the node.
        settings: the node's settings, or None to load them from its parameter overrides.
        may_command_robot: whether to disable the shared memory transport.
    """
    # A `bpe` command has its settings already, and ROS would read its `name:=value` as remappings.
    ros_arguments: list[str] | None = None if settings is None else []
    rclpy.init(args=ros_arguments, signal_handler_options=SignalHandlerOptions.NO)
    try:
        select_fastdds_profile()
        with disable_shared_memory() if may_command_robot else nullcontext():
            node = SettingsNode(name, DEFAULT_NAMESPACE, settings)
        namespace = node.settings.namespace
        if namespace is not None and namespace != node.get_namespace():
            initial_node = node
            node = SettingsNode(name, namespace, settings)
            # Destroying a context's only node would discard its transport configuration.
            initial_node.destroy_node()
        yield node
        node.destroy_node()
    finally:
        rclpy.shutdown()

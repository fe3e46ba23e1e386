"""Receives the targets of a deployed library, from a topic and from a service."""

from collections.abc import Callable
from typing import Any

import numpy as np
from rcl_interfaces.msg import SetParametersResult
from rcl_interfaces.srv import SetParametersAtomically
from rclpy.node import Node
from rclpy.parameter import parameter_value_to_python
from std_msgs.msg import Float64MultiArray

from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import Solution
from bpe_ros.library.interpolation import LibraryInterpolator
from bpe_ros.ros.common.node import SettingsNode
from bpe_ros.settings.conversion import PARAMS_PREFIX

TARGET_TOPIC = "target"
TARGET_SERVICE = "set_target"


class TargetServer:
    """Converts each target to a solution. The service responds with the reason for a refusal.

    Args:
        main_node: the node that provides the namespace and the logger.
        endpoint_node: the node that owns the subscription and service. The caller must spin it.
        interpolator: the mapping from a target to a solution.
        accept_solution: the callback for each solution, which raises `BpeError` to refuse it.

    Attributes:
        topic: the absolute name of the target topic.
    """

    def __init__(
        self,
        main_node: SettingsNode,
        endpoint_node: Node,
        interpolator: LibraryInterpolator,
        accept_solution: Callable[[Solution[Any]], None],
    ) -> None:
        self.topic = main_node.resolve_topic_name(TARGET_TOPIC)
        self._logger = main_node.get_logger()
        self._interpolator = interpolator
        self._accept_solution = accept_solution
        endpoint_node.create_subscription(Float64MultiArray, self.topic, self._handle_message, 1)
        service_name = main_node.resolve_service_name(TARGET_SERVICE)
        endpoint_node.create_service(SetParametersAtomically, service_name, self._handle_request)

    def _handle_message(self, message: Float64MultiArray) -> None:
        """Submit a target. `message` concatenates the library's varied `params`, in order."""
        ranges = self._interpolator.ranges
        end_indices = np.cumsum([lower.size for lower, _ in ranges.values()])
        parameter_values = np.split(np.array(message.data), end_indices[:-1])
        self._submit_target(dict(zip(ranges, parameter_values, strict=True)))

    def _handle_request(
        self, request: SetParametersAtomically.Request, response: SetParametersAtomically.Response
    ) -> SetParametersAtomically.Response:
        target = {
            parameter.name.removeprefix(PARAMS_PREFIX): parameter_value_to_python(parameter.value)
            for parameter in request.parameters
        }
        response.result = self._submit_target(target)
        return response

    def _submit_target(self, target: dict[str, Any]) -> SetParametersResult:
        try:
            self._accept_solution(self._interpolator(**target).solution)
        except BpeError as error:
            self._logger.warning(f"refused a target: {error}")
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

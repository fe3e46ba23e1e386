"""A client for other nodes' parameters, which reads back each value that it sets."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any

from rcl_interfaces.srv import (
    DescribeParameters,
    GetParameters,
    SetParameters,
    SetParametersAtomically,
)
from rclpy.parameter import Parameter, parameter_value_to_python

from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import Fault
from bpe_ros.ros.tuning.service_caller import ServiceCaller
from bpe_ros.tuning.lease import ValueRefusedError, find_unrestored_values
from bpe_ros.tuning.lease_store import LeaseStore
from bpe_ros.tuning.parameterization import TunableParameters
from bpe_ros.tuning.selection import ParameterDescription, create_parameterization
from bpe_ros.tuning.task import TuningTask
from bpe_ros.tuning.values import ParameterValues, check_values, format_values

UNIMPLEMENTED_REASON = "Unimplemented service"  # from rclc's set_parameters_atomically


class RosParameterClient:
    """Implements `tuning.lease.ParameterClient` with the nodes' parameter services.

    Except for `set_parameters_atomically`, each request names one parameter, which is the limit of
    micro-ROS in its low-memory mode.
    """

    def __init__(self, caller: ServiceCaller) -> None:
        self._call_service = caller.call_service
        self._has_atomic_service: dict[str, bool] = {}  # by node name

    def get_value(self, node: str, name: str) -> Any:
        """Return the value of a parameter, or None if `node` does not have it."""
        value_messages = self._call_service(node, GetParameters, names=[name]).values
        if not value_messages:
            return None
        value = parameter_value_to_python(value_messages[0])
        if isinstance(value, Sequence) and not isinstance(value, str):
            return list(value)
        return value

    def read_values(self, names: Mapping[str, Iterable[str]]) -> ParameterValues:
        """Return the values of the parameters that `names` lists by node. All must exist."""
        values: ParameterValues = {node: {} for node in names}
        for node, parameter_names in names.items():
            for name in parameter_names:
                value = self.get_value(node, name)
                if value is None:
                    raise BpeError(f"{node} has no parameter {name}")
                values[node][name] = value
        return values

    def set_values(self, values: ParameterValues) -> None:
        """Set `values`. After a `ValueRefusedError`, a subset of `values` may be set."""
        for node, node_values in values.items():
            if not self._try_set_atomically(node, node_values):
                self._set_individually(node, node_values)
        if fault := self._check_current_values(values):
            raise ValueRefusedError(f"{fault}, although the node reported success")

    def restore_values(self, values: ParameterValues) -> None:
        """Set `values` on every reachable node, and then raise `BpeError` if any node failed."""
        errors = []
        for node, node_values in values.items():
            try:
                if self._check_current_values({node: node_values}) is not None:
                    self.set_values({node: node_values})
            except BpeError as error:
                errors.append(f"{error}; restore {node_values} manually")
        if errors:
            raise BpeError("; ".join(errors))

    def describe_parameter(self, node: str, name: str, value: Any) -> ParameterDescription:
        """Return `value` with the constraints that `node` declares for the parameter."""
        descriptors = self._call_service(node, DescribeParameters, names=[name]).descriptors
        if not descriptors:
            return ParameterDescription(value=value)
        descriptor = descriptors[0]
        ranges = [*descriptor.floating_point_range, *descriptor.integer_range]
        if not ranges:
            return ParameterDescription(value=value, is_read_only=descriptor.read_only)
        return ParameterDescription(
            value=value,
            lower=ranges[0].from_value,
            upper=ranges[0].to_value,
            step=ranges[0].step,
            is_read_only=descriptor.read_only,
        )

    def _check_current_values(self, expected_values: ParameterValues) -> Fault | None:
        return check_values(self.read_values(expected_values), expected_values)

    def _try_set_atomically(self, node: str, values: dict[str, Any]) -> bool:
        """Return False, with nothing set, if `node` does not implement the atomic service."""
        if node not in self._has_atomic_service:
            # rclcpp and rclpy always declare use_sim_time, and micro-ROS does not. On micro-ROS the
            # service cannot be probed: Humble lacks it, and a request may overflow its buffer.
            self._has_atomic_service[node] = self.get_value(node, "use_sim_time") is not None
        if not self._has_atomic_service[node]:
            return False
        parameters = _encode_parameters(values)
        response = self._call_service(node, SetParametersAtomically, parameters=parameters)
        if response.result.successful:
            return True
        if response.result.reason != UNIMPLEMENTED_REASON:
            raise _create_refusal_error(node, values, response.result.reason)
        self._has_atomic_service[node] = False
        return False

    def _set_individually(self, node: str, values: dict[str, Any]) -> None:
        """Set one parameter per request, and retry refused values until none succeeds.

        The order may matter: a node can refuse a new minimum until its maximum has been raised.
        """
        pending_values = dict(values)
        while pending_values:
            refusal_reasons = {}
            for name, value in pending_values.items():
                parameters = _encode_parameters({name: value})
                results = self._call_service(node, SetParameters, parameters=parameters).results
                if not results:
                    raise BpeError(f"{node} returned no result for setting {name}")
                if not results[0].successful:
                    refusal_reasons[name] = results[0].reason
            if len(refusal_reasons) == len(pending_values):
                first_reason = next(iter(refusal_reasons.values()))
                raise _create_refusal_error(node, pending_values, first_reason)
            pending_values = {name: pending_values[name] for name in refusal_reasons}


@contextmanager
def open_parameter_client() -> Iterator[RosParameterClient]:
    """Open a client, in a node's process or in one that has not initialized rclpy."""
    with closing(ServiceCaller()) as caller:
        yield RosParameterClient(caller)


def discover_parameters(task: TuningTask) -> TunableParameters:
    """Return the parameterization of `task`, from the values and constraints of its nodes."""
    store = LeaseStore()
    descriptions: dict[str, dict[str, ParameterDescription]] = {}
    with open_parameter_client() as client:
        current_values = client.read_values(task.selection)
        leased_parameters = {node: store.load_parameters(node) for node in task.selection}
        unrestored_values = find_unrestored_values(client, leased_parameters)
        if unrestored_values:
            print(
                f"Another run has left a trial's values set. The originals are "
                f"{format_values(unrestored_values)}, and arming a run restores them.",
                file=sys.stderr,
            )
        for node, node_values in current_values.items():
            original_values = node_values | unrestored_values.get(node, {})
            descriptions[node] = {
                name: client.describe_parameter(node, name, original_values[name])
                for name in node_values
            }
    return create_parameterization(task.selection, descriptions)


def deploy_parameters(values: ParameterValues) -> None:
    """Set all of `values` permanently, or none of them, and print each change."""
    with open_parameter_client() as client:
        previous_values = client.read_values(values)
        try:
            client.set_values(values)
            LeaseStore().discard_parameters(values)  # or a later recovery could revert `values`
        except BaseException:
            client.restore_values(previous_values)
            raise
    for node, node_values in values.items():
        for name, value in node_values.items():
            print(f"{node} {name}: {value} (previously {previous_values[node][name]})")


def _encode_parameters(values: dict[str, Any]) -> list[Any]:
    return [Parameter(name, value=value).to_parameter_msg() for name, value in values.items()]


def _create_refusal_error(node: str, values: dict[str, Any], reason: str) -> ValueRefusedError:
    assignments = ", ".join(f"{name} = {value}" for name, value in values.items())
    return ValueRefusedError(f"{node} refused {assignments}: {reason or 'it gave no reason'}")

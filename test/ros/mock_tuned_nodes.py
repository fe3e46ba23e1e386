"""Nodes with parameters to tune, in the test's process."""

from rcl_interfaces.msg import IntegerRange, ParameterDescriptor, SetParametersResult
from rcl_interfaces.srv import DescribeParameters, GetParameters, SetParameters
from rclpy.parameter import Parameter
from std_srvs.srv import Trigger

PLANT_VALUES = {"p": 10.0, "count": 4, "weights": [1.0, 2.0, 3.0], "locked": 1.0}
PLANT_DESCRIPTORS = {
    "count": ParameterDescriptor(integer_range=[IntegerRange(from_value=2, to_value=8, step=2)]),
    "locked": ParameterDescriptor(read_only=True),
}
BOARD_VALUES = {"lower": 1.0, "upper": 1.01}
OPTIMAL_GAIN = 30  # the value of the plant's parameter `p` with the highest score
PLANT_REFUSAL_REASON = "the plant's validator rejected the value"


class PlantNode:
    """The rclpy node `/plant`, with `PLANT_VALUES` and the trial service `/trial`.

    Attributes:
        requests: the parameter values in each set request so far.
        is_acceptable: a predicate on the parameter values that a request would result in.
        compute_score: a function that returns the score of a trial, or None for a failure.
    """

    def __init__(self, probe):
        self.requests = []
        self.is_acceptable = lambda parameter_values: True
        self.compute_score = lambda: -abs(self.parameter_values["p"] - OPTIMAL_GAIN)
        self._node = probe.create_peer_node("plant")
        for name, value in PLANT_VALUES.items():
            descriptor = PLANT_DESCRIPTORS.get(name, ParameterDescriptor())
            self._node.declare_parameter(name, value, descriptor)
        self._node.add_on_set_parameters_callback(self._validate_parameters)
        self._node.create_service(Trigger, "/trial", self._run_trial)

    @property
    def parameter_values(self):
        parameter_values = {name: self._node.get_parameter(name).value for name in PLANT_VALUES}
        return parameter_values | {"weights": list(parameter_values["weights"])}

    @property
    def has_original_values(self):
        return self.parameter_values == PLANT_VALUES

    def set_parameter(self, name, value):
        assert self._node.set_parameters([Parameter(name, value=value)])[0].successful

    def _validate_parameters(self, parameters):
        requested_values = {parameter.name: parameter.value for parameter in parameters}
        self.requests.append(requested_values)
        is_accepted = self.is_acceptable(self.parameter_values | requested_values)
        return SetParametersResult(successful=is_accepted, reason=PLANT_REFUSAL_REASON)

    def _run_trial(self, _request, response):
        score = self.compute_score()
        response.success = score is not None
        response.message = str(score)
        return response


class MicroRosNode:
    """The node `/board`, with the parameter services of micro-ROS in its low-memory mode.

    It accepts one parameter in each request, has no atomic service, and requires `lower` < `upper`.
    """

    def __init__(self, probe):
        self.parameter_values = dict(BOARD_VALUES)
        node = probe.create_peer_node("board", start_parameter_services=False)
        node.create_service(GetParameters, "~/get_parameters", self._get_parameter)
        node.create_service(DescribeParameters, "~/describe_parameters", self._describe_parameter)
        node.create_service(SetParameters, "~/set_parameters", self._set_parameter)
        node.create_service(Trigger, "~/trial", self._run_trial)

    def _get_parameter(self, request, response):
        (name,) = request.names
        response.values = [
            Parameter(name, value=self.parameter_values.get(name)).get_parameter_value()
        ]
        return response

    def _describe_parameter(self, request, response):
        (name,) = request.names
        response.descriptors = [ParameterDescriptor(name=name)]
        return response

    def _set_parameter(self, request, response):
        (parameter,) = request.parameters
        new_values = self.parameter_values | {parameter.name: parameter.value.double_value}
        is_valid = new_values["lower"] < new_values["upper"]
        if is_valid:
            self.parameter_values = new_values
        response.results = [SetParametersResult(successful=is_valid, reason="Rejected by server")]
        return response

    def _run_trial(self, _request, response):
        response.success = True
        response.message = str(self.parameter_values["lower"] + self.parameter_values["upper"])
        return response

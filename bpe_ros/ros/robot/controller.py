"""The controller node: runs a saved controller, a library's motions or a learner's controller.

All of its commands go through the guard.
"""

from abc import ABC, abstractmethod
from contextlib import closing, suppress
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from std_msgs.msg import Float64MultiArray

from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import Fault, FaultCode, FaultError
from bpe_ros.core.parameterization import Solution
from bpe_ros.hardware.deployment import load_deployable_solution, load_robot_problem
from bpe_ros.hardware.errors import PolicyFaultError
from bpe_ros.hardware.monitor_client import StatusReport
from bpe_ros.library.interpolation import load_interpolator
from bpe_ros.ros.common.node import SettingsNode
from bpe_ros.ros.common.periodic import run_in_background
from bpe_ros.ros.common.qos import LATCHED_QOS
from bpe_ros.ros.common.safety import DIAGNOSTICS_PERIOD_S, StatusSummary
from bpe_ros.ros.robot.clients import create_ros_executor
from bpe_ros.ros.robot.connection import RosConnection
from bpe_ros.ros.robot.target_server import TargetServer
from bpe_ros.ros.serialization.solution import decode_solution
from bpe_ros.ros.tuning.parameter_client import deploy_parameters
from bpe_ros.settings import Settings
from bpe_ros.storage.controller_file import load_controller
from bpe_ros.storage.run_directory import RunDirectory
from bpe_ros.storage.run_settings import load_deployment_settings
from bpe_ros.training.problem import Problem
from bpe_ros.tuning.values import read_parameter_file


class Deployment(ABC):
    """Executes solutions on the robot. Each subclass provides a source of solutions.

    A feedback policy runs until it is stopped. A trajectory is executed once for each solution.
    """

    def __init__(self, node: SettingsNode, problem: Problem, settings: Settings) -> None:
        self._node = node
        self._problem = problem
        self._settings = settings
        self._status = StatusSummary(message="starting", level=DiagnosticStatus.WARN)
        self._solution: Solution[Any] | None = None  # the newest solution that is not completed
        self._connection = RosConnection(node, problem.robot_task, settings)
        self._executor = create_ros_executor(
            self._connection, problem.robot_task, settings, self._report_waiting
        )
        self._client = self._executor.client

    @abstractmethod
    def run_solutions(self) -> None:
        """Run until there can be no further solution, or until the process is interrupted."""

    def publish_diagnostics(self) -> float:
        """Publish the status, and return the seconds until the next call."""
        status = self._status
        self._node.publish_diagnostics(status.message, status.level, status.fault)
        return DIAGNOSTICS_PERIOD_S

    def close(self) -> None:
        """Stop the robot if it is moving."""
        self._client.close()

    def _execute_solution(self) -> None:
        """Run `_solution` with the current permission, and clear it if it has been completed."""
        initial_solution = self._get_solution()
        message = "running on the simulated robot" if self._settings.sim_robot else "running"
        self._report_progress(message)
        try:
            summary = self._executor.deploy_solution(self._get_solution)
        except FaultError:
            return  # the robot is stopped, and the next wait for permission reports the cause
        except PolicyFaultError as error:
            self._client.stop(error.fault)
            return
        self._report_progress(summary)
        if self._solution is initial_solution:
            self._solution = None

    def _get_solution(self) -> Solution[Any]:
        assert self._solution is not None
        return self._solution

    def _report_progress(self, message: str) -> None:
        self._set_status(StatusSummary(message=message, level=DiagnosticStatus.OK))

    def _report_waiting(self, report: StatusReport) -> None:
        self._set_status(
            StatusSummary(message=report.message, level=DiagnosticStatus.WARN, fault=report.fault)
        )

    def _set_status(self, status: StatusSummary) -> None:
        if status != self._status:
            self._status = status
            self._node.get_logger().info(status.message)


class SavedControllerDeployment(Deployment):
    """Runs the controller in `run_dir`, again after each stop."""

    def __init__(self, node: SettingsNode, problem: Problem, settings: Settings) -> None:
        solution = load_deployable_solution(problem, settings)
        super().__init__(node, problem, settings)
        self._solution = solution

    def run_solutions(self) -> None:
        while self._solution is not None:
            self._client.wait_for_permission(self._executor.check_prerequisites)
            self._execute_solution()


class FollowingDeployment(Deployment):
    """Runs the newest controller on the topic `follow`."""

    def __init__(self, node: SettingsNode, problem: Problem, settings: Settings) -> None:
        super().__init__(node, problem, settings)
        assert settings.follow is not None
        # A run with `init_from` has adopted a policy that may differ from `problem.policy`.
        stored_policy = load_controller(settings.run_dir or "").policy
        self._local_policies = [problem.policy, problem.with_policy(stored_policy).policy]
        message = f"no controller has been received on {settings.follow}"
        self._missing_solution_fault = Fault(FaultCode.PEER_MISSING, message)
        topic = node.resolve_topic_name(settings.follow)
        self._connection.node.create_subscription(
            Float64MultiArray, topic, self._handle_controller, LATCHED_QOS
        )

    def run_solutions(self) -> None:
        while True:
            self._client.wait_for_permission(self._check_prerequisites)
            self._execute_solution()
            message = f"no newer controller has been received on {self._settings.follow}"
            self._missing_solution_fault = Fault(FaultCode.PEER_MISSING, message)

    def _check_prerequisites(self) -> Fault | None:
        if self._solution is None:
            return self._missing_solution_fault
        return self._executor.check_prerequisites()

    def _handle_controller(self, message: Float64MultiArray) -> None:
        joint_names = self._problem.task.joint_names
        try:
            self._solution = decode_solution(message, self._local_policies, joint_names)
        except BpeError as error:
            self._missing_solution_fault = Fault(FaultCode.INVALID_REQUEST, str(error))
            self._node.get_logger().warning(str(error), throttle_duration_sec=10)


class TargetDeployment(Deployment):
    """Runs the solution that the library in `run_dir` has for each target."""

    def __init__(self, node: SettingsNode, problem: Problem, settings: Settings) -> None:
        super().__init__(node, problem, settings)
        interpolator = load_interpolator(settings.run_dir or "")
        self._server = TargetServer(
            node, self._connection.node, interpolator, self._accept_solution
        )

    def run_solutions(self) -> None:
        while True:
            self._client.wait_for_permission(self._executor.check_prerequisites)
            if self._solution is None:
                self._report_progress(f"waiting for a target on {self._server.topic}")
                with suppress(FaultError):
                    self._client.idle_until(lambda: self._solution is not None)
            if self._solution is not None and self._client.has_permission:
                self._execute_solution()
            if not self._client.has_permission:
                self._solution = None  # arming again must not resume an old target

    def _accept_solution(self, stored_solution: Solution[Any]) -> None:
        if not self._client.has_permission:
            raise BpeError("the robot is not armed, or not ready")
        solution = self._problem.attach_inputs(stored_solution)
        fault = self._executor.check_solution(solution)
        if fault is not None:
            raise BpeError(fault.message)
        self._solution = solution


def run_node(node: SettingsNode) -> None:
    """Deploy the run in `run_dir`. For a tuning run, set the tuned parameters and return."""
    settings = load_deployment_settings(node.settings)
    if settings.tune:
        deploy_parameters(read_parameter_file(RunDirectory(settings.run_dir or "").path))
        return
    deployment_class: type[Deployment] = SavedControllerDeployment
    if settings.wait_for_targets:
        deployment_class = TargetDeployment
    elif settings.follow:
        deployment_class = FollowingDeployment
    deployment = deployment_class(node, load_robot_problem(settings), settings)
    try:
        with run_in_background(deployment.publish_diagnostics), closing(deployment):
            deployment.run_solutions()
    except KeyboardInterrupt:
        node.get_logger().info("interrupted; the guard stops the robot")
        raise

"""The keeper node: the only node that sets tuned parameters.

It is a separate process, so that it can restore the parameters when a runner crashes or blocks.
"""

import time
from contextlib import closing

from diagnostic_msgs.msg import DiagnosticStatus
from std_msgs.msg import String
from std_srvs.srv import Trigger

from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.core.safety import STOP_SERVICE_FAULT
from bpe_ros.hardware.messages import MonitorStatus
from bpe_ros.ros.common.node import SettingsNode
from bpe_ros.ros.common.safety import GUARD_TOPICS, KEEPER_TOPICS, SafetyServer, StatusSummary
from bpe_ros.ros.tuning.parameter_client import open_parameter_client
from bpe_ros.tuning.lease import ParameterLease
from bpe_ros.tuning.lease_store import LeaseStore
from bpe_ros.tuning.messages import KeeperStatus, TrialRequest
from bpe_ros.tuning.supervisor import LeaseSupervisor, format_stop_response
from bpe_ros.tuning.task import TuningTask

STATUS_PERIOD_S = 0.05
GUARD_RESTART_FAULT = Fault(FaultCode.INTERRUPTED, "the guard was restarted")


class Keeper(SafetyServer[KeeperStatus]):
    """Connects a `LeaseSupervisor` to its client.

    Args:
        has_guard: whether a robot runs the trials. The keeper then has no `arm` and `stop`
            services, and is armed whenever the guard is.
    """

    def __init__(self, node: SettingsNode, supervisor: LeaseSupervisor, has_guard: bool) -> None:
        super().__init__(node, node, KEEPER_TOPICS)
        self._supervisor = supervisor
        if has_guard:
            guard_topic = node.get_paired_name(GUARD_TOPICS.status_topic)
            node.create_subscription(String, guard_topic, self._handle_guard_status, 1)
        else:
            self._create_arming_services()

    def spin(self) -> None:
        """Supervise the lease until the process is interrupted."""
        next_update_time = 0.0
        while True:
            self._main_node.spin_once(STATUS_PERIOD_S)
            if time.monotonic() >= next_update_time:
                next_update_time = time.monotonic() + STATUS_PERIOD_S
                self._supervisor.update_lease()
                self._report_status()

    def _report_status(self) -> None:
        status = self._supervisor.get_status()
        self._publish_status(status)
        self._update_diagnostics(status)

    def _handle_guard_status(self, message: String) -> None:
        guard_status = MonitorStatus.from_json(message.data)
        if guard_status.is_armed:
            self._supervisor.arm()
        else:
            self._supervisor.stop(guard_status.stop_fault or GUARD_RESTART_FAULT)

    def _summarize_status(self, status: KeeperStatus) -> StatusSummary:
        if status.is_armed:
            return StatusSummary(message="armed", level=DiagnosticStatus.OK)
        fault = status.stop_fault
        message = "not armed" if fault is None else fault.message
        return StatusSummary(message=message, level=DiagnosticStatus.WARN, fault=fault)

    def _handle_request(self, request_json: str) -> None:
        try:
            request = TrialRequest.from_json(request_json)
        except BpeError as error:
            self._supervisor.stop(Fault(FaultCode.INVALID_REQUEST, str(error)))
        else:
            self._supervisor.handle_request(request)
        self._report_status()

    def _handle_arm(self) -> Trigger.Response:
        self._supervisor.arm()
        return Trigger.Response(success=True, message="armed")

    def _handle_stop(self) -> Trigger.Response:
        restore_fault = self._supervisor.stop(STOP_SERVICE_FAULT)
        return Trigger.Response(success=True, message=format_stop_response(restore_fault))


def run_node(node: SettingsNode) -> None:
    """Run the keeper, and restore the original parameter values on any exit."""
    settings = node.settings
    task = TuningTask.from_settings(settings.get_group(TuningTask.settings_group))
    logger = node.get_logger()
    store = LeaseStore(settings.run_dir)
    with (
        open_parameter_client() as client,
        closing(ParameterLease(client, store, task.selection, logger.warning)) as lease,
    ):
        is_armed = settings.armed and not task.uses_robot_task
        supervisor = LeaseSupervisor(
            task.selection, lease, is_armed=is_armed, log_error=logger.error
        )
        try:
            Keeper(node, supervisor, has_guard=task.uses_robot_task).spin()
        finally:
            supervisor.restore_values()

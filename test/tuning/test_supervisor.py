"""The keeper's decisions, in virtual time and with parameters in a dictionary."""

import copy

import pytest

from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import FaultCode
from bpe_ros.core.safety import STOP_SERVICE_FAULT
from bpe_ros.tuning.lease import ParameterLease, ValueRefusedError
from bpe_ros.tuning.lease_store import LeaseStore, NodeLockedError
from bpe_ros.tuning.messages import KeeperStatus, TrialRequest
from bpe_ros.tuning.supervisor import LEASE_TIMEOUT_S, LeaseSupervisor

ORIGINAL_VALUES = {"/plant": {"kp": 1.0, "kd": 2.0}}
TRIAL_VALUES = {"/plant": {"kp": 3.0, "kd": 4.0}}
START_REQUEST = TrialRequest("start", stop_count=0, values=TRIAL_VALUES)
END_REQUEST = TrialRequest("end", stop_count=0, values=TRIAL_VALUES, is_trial_end=True)


class InMemoryClient:
    """Sets parameters one at a time, and rejects negative values."""

    def __init__(self):
        self.values = copy.deepcopy(ORIGINAL_VALUES)
        self.is_reachable = True

    def get_value(self, node, name):
        return self.values[node][name]

    def read_values(self, names):
        return {node: {name: self.values[node][name] for name in names[node]} for node in names}

    def set_values(self, values):
        for node, node_values in values.items():
            if not self.is_reachable:
                raise BpeError(f"{node} does not respond")
            for name, value in node_values.items():
                if value < 0:
                    raise ValueRefusedError(f"{node} refused {name}")
                self.values[node][name] = value

    def restore_values(self, values):
        self.set_values(values)


class KeeperHarness:
    """A supervisor with its lease, clock and log."""

    def __init__(self, client, is_armed=True):
        self.time = 0.0
        self.log_messages = []
        self.lease = ParameterLease(client, LeaseStore(), ORIGINAL_VALUES, self.log_messages.append)
        self.supervisor = LeaseSupervisor(
            ORIGINAL_VALUES,
            self.lease,
            is_armed=is_armed,
            log_error=self.log_messages.append,
            clock=lambda: self.time,
        )

    def send_request(self, request):
        self.supervisor.handle_request(TrialRequest.from_json(request.to_json()))
        return self.get_status()

    def advance_time(self, duration_s):
        self.time += duration_s
        self.supervisor.update_lease()
        return self.get_status()

    def get_status(self):
        status = self.supervisor.get_status()
        assert KeeperStatus.from_json(status.to_json()) == status
        return status


@pytest.fixture(autouse=True)
def ros_home(monkeypatch, tmp_path):
    monkeypatch.setenv("ROS_HOME", str(tmp_path))


@pytest.fixture
def client():
    return InMemoryClient()


@pytest.fixture
def keeper(client):
    keeper = KeeperHarness(client)
    yield keeper
    keeper.lease.close()


def test_nothing_is_set_until_armed(client):
    keeper = KeeperHarness(client, is_armed=False)
    assert keeper.send_request(START_REQUEST) == KeeperStatus(is_armed=False, stop_count=0)
    assert client.values == ORIGINAL_VALUES
    keeper.supervisor.arm()
    assert keeper.send_request(START_REQUEST).original_values == ORIGINAL_VALUES
    assert client.values == TRIAL_VALUES
    keeper.lease.close()


def test_stop_restores_values_and_invalidates_earlier_requests(keeper, client):
    keeper.send_request(START_REQUEST)
    assert keeper.supervisor.stop(STOP_SERVICE_FAULT) is None
    assert keeper.get_status().stop_fault.code is FaultCode.STOP_REQUESTED
    keeper.supervisor.arm()
    status = keeper.send_request(TrialRequest("stale", stop_count=0, values=TRIAL_VALUES))
    assert status == KeeperStatus(is_armed=True, stop_count=1, request_id="start")
    assert client.values == ORIGINAL_VALUES


def test_heartbeat_timeout_during_trial_stops_the_keeper(keeper, client):
    for _ in range(3):
        keeper.send_request(START_REQUEST)
        assert keeper.advance_time(0.9 * LEASE_TIMEOUT_S).is_armed
    status = keeper.advance_time(0.2 * LEASE_TIMEOUT_S)
    assert status.stop_fault.code is FaultCode.HEARTBEAT_TIMEOUT
    assert client.values == ORIGINAL_VALUES


def test_timeout_between_trials_restores_values_without_a_stop(keeper, client):
    keeper.send_request(START_REQUEST)
    keeper.send_request(END_REQUEST)
    assert keeper.advance_time(2 * LEASE_TIMEOUT_S).is_armed
    assert client.values == ORIGINAL_VALUES


def test_external_change_during_trial_stops_the_keeper(keeper, client):
    keeper.send_request(START_REQUEST)
    client.values["/plant"]["kd"] = 9.0
    assert keeper.send_request(END_REQUEST).stop_fault.code is FaultCode.PARAMETER_CHANGED
    assert client.values == ORIGINAL_VALUES


def test_refused_value_leaves_the_previous_values(keeper, client):
    keeper.send_request(START_REQUEST)
    status = keeper.send_request(TrialRequest("next", 0, {"/plant": {"kp": 5.0, "kd": -1.0}}))
    assert status.request_fault.code is FaultCode.PARAMETER_REFUSED
    assert status.is_armed
    assert client.values == TRIAL_VALUES


def test_request_for_other_parameters_is_rejected(keeper, client):
    keeper.send_request(START_REQUEST)
    status = keeper.send_request(TrialRequest("next", 0, {"/plant": {"kp": 5.0}}))
    assert status.request_fault.code is FaultCode.INVALID_REQUEST
    assert client.values == ORIGINAL_VALUES


def test_failed_restore_is_recovered_by_the_next_trial(keeper, client):
    keeper.send_request(START_REQUEST)
    client.is_reachable = False
    assert keeper.supervisor.restore_values().code is FaultCode.PARAMETER_UNAVAILABLE
    client.is_reachable = True
    status = keeper.send_request(TrialRequest("next", 0, TRIAL_VALUES))
    assert status.original_values == ORIGINAL_VALUES


def test_new_keeper_undoes_a_killed_trial_but_keeps_a_manual_change(keeper, client):
    keeper.send_request(START_REQUEST)
    keeper.lease.close()  # the kernel releases the locks of a killed process
    client.values["/plant"]["kd"] = 9.0
    new_keeper = KeeperHarness(client)
    new_keeper.advance_time(0)
    new_keeper.lease.close()
    assert client.values == {"/plant": {"kp": 1.0, "kd": 9.0}}
    assert LeaseStore().load_parameters("/plant") == {}


def test_only_one_run_may_tune_a_node():
    with (
        LeaseStore().lock_node("/arm/left"),
        LeaseStore().lock_node("/arm/right"),
        pytest.raises(NodeLockedError, match="/arm/left"),
        LeaseStore().lock_node("/arm/left"),
    ):
        pass


@pytest.mark.parametrize("text", ["", "[]", '{"request_id": "a"}'])
@pytest.mark.parametrize("message_class", [TrialRequest, KeeperStatus])
def test_invalid_message_is_rejected(message_class, text):
    with pytest.raises(BpeError, match="invalid"):
        message_class.from_json(text)

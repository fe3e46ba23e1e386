"""Observes and operates the nodes of a run on a robot, through a `ProbeNode`."""

import csv
from dataclasses import dataclass
from pathlib import Path

import psutil
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from std_srvs.srv import SetBool, Trigger

from bpe_ros.core.faults import FaultCode
from test.support.robots import LONG_TIMEOUTS

EFFORT_TOPIC = "/forward_effort_controller/commands"
PRIVATE_NAMESPACE = "/bpe/p/sim"  # the namespace of a simulated robot with `pair:=p`
LONG_TIMEOUT_ARGUMENTS = [f"{name}:={value}" for name, value in LONG_TIMEOUTS.items()]
SIMULATED_ROBOT_ARGUMENTS = ["sim_robot:=true", "pair:=p", "armed:=true", *LONG_TIMEOUT_ARGUMENTS]


def read_csv_rows(path):
    """Return the rows of a CSV file as dictionaries, or no rows if it does not exist yet."""
    path = Path(path)
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []


def read_episode_rows():
    """Return the rows of run/episodes.csv."""
    return read_csv_rows("run/episodes.csv")


def read_returns():
    """Return the returns of the scored episodes in run/episodes.csv."""
    return [float(row["return"]) for row in read_episode_rows() if row["return"]]


def find_node_process(launcher, node_name):
    """Return the `psutil.Process` of a node that the process `launcher` started."""
    for child in psutil.Process(launcher.pid).children():
        if child.status() != psutil.STATUS_ZOMBIE and node_name in child.cmdline():
            return child
    raise AssertionError(f"there is no node {node_name}:\n{launcher.output}")


@dataclass(frozen=True)
class NodeDiagnostics:
    """One status on `/diagnostics`. Only the guard and the keeper report arming and stops."""

    level: bytes | None = None
    message: str = ""
    fault_code: FaultCode | None = None
    is_armed: bool = False
    stop_count: int = 0


class NodeHarness:
    """Records the diagnostics of all nodes, and calls the services in `/bpe`.

    Args:
        safety_node: the name of the node that provides the services `arm` and `stop`.

    Attributes:
        process: the `LoggedProcess` under test, whose exit ends every wait.
    """

    def __init__(self, probe, safety_node):
        self.probe = probe
        self.process = None
        self._safety_node = f"/bpe/{safety_node}"
        self._diagnostics = {}
        probe.create_subscription(DiagnosticArray, "/diagnostics", self._handle_diagnostics, 100)

    @property
    def status(self):
        """The latest diagnostics of the guard or the keeper."""
        return self.get_diagnostics(self._safety_node)

    def list_diagnostics(self, node_name):
        return self._diagnostics.get(node_name, [])

    def get_diagnostics(self, node_name):
        history = self.list_diagnostics(node_name)
        return history[-1] if history else NodeDiagnostics()

    def wait_until(self, condition, timeout=60):
        """Spin until `condition` holds, which must be before the process exits."""
        try:
            self.probe.spin_until(lambda: condition() or self.process.poll() is not None, timeout)
            assert condition()
        except AssertionError:
            raise AssertionError(f"{self.status}\n{self.process.output}") from None

    def wait_for_output(self, text):
        self.wait_until(lambda: text in self.process.output)

    def wait_for_exit(self, expected_code=0):
        return self.probe.spin_until_exit(self.process, expected_code)

    def wait_for_fault(self, fault_code):
        self.wait_until(lambda: self.status.fault_code is fault_code)

    def call_service(self, name):
        return self.probe.call_service(Trigger, f"/bpe/{name}")

    def arm(self):
        """Call `arm` until it succeeds, which requires that no fault is active."""
        self.wait_until(self._try_to_arm)

    def expect_stop(self, fault_code, trigger_fault):
        """Assert that `trigger_fault()` causes one stop with `fault_code`. Return its message."""
        self.wait_until(lambda: self.status.is_armed)
        stop_count = self.status.stop_count
        trigger_fault()
        self.wait_until(lambda: self.status.stop_count > stop_count)
        assert self.status.fault_code is fault_code, self.process.output
        assert not self.status.is_armed
        return self.status.message

    def _try_to_arm(self):
        if self.call_service("arm").success:
            return True
        self.probe.spin_for(0.1)
        return False

    def _handle_diagnostics(self, message):
        for status in message.status:
            fields = {key_value.key: key_value.value for key_value in status.values}
            diagnostics = NodeDiagnostics(
                level=status.level,
                message=status.message,
                fault_code=FaultCode(fields["fault_code"]) if "fault_code" in fields else None,
                is_armed=fields.get("armed") == "True",
                stop_count=int(fields.get("stop_count", 0)),
            )
            self._diagnostics.setdefault(status.name, []).append(diagnostics)


class RobotHarness(NodeHarness):
    """A `NodeHarness` that records a robot's commands, and injects faults into a simulated robot.

    Attributes:
        commands: the messages on the command topic.
        states: the joint states, after `record_states`.
    """

    def __init__(self, probe, command_topic=EFFORT_TOPIC, message_class=Float64MultiArray):
        super().__init__(probe, "guard")
        self.commands = probe.record_topic(message_class, command_topic)
        self.states = []

    @property
    def last_command(self):
        """The values of the latest streamed command, or None."""
        return list(self.commands[-1].data) if self.commands else None

    @property
    def position(self):
        """The latest joint positions."""
        return self.states[-1].position

    def record_states(self, topic="/joint_states"):
        self.states = self.probe.record_topic(JointState, topic)

    def inject_fault(self, service_name, is_enabled=None):
        """Call a `SetBool` service of the simulated robot, or a `Trigger` without a value."""
        full_name = f"/sim_robot/{service_name}"
        if is_enabled is None:
            response = self.probe.call_service(Trigger, full_name)
        else:
            response = self.probe.call_service(SetBool, full_name, data=is_enabled)
        assert response.success

    def wait_for_motion(self):
        """Wait for a new streamed command that is not zero."""
        self.commands.clear()
        self.wait_until(lambda: any(self.last_command or ()))

    def wait_for_zero_command(self):
        self.wait_until(lambda: self.last_command == [0, 0])

    def expect_zero_command_stop(self, fault_code, trigger_fault):
        """Call `expect_stop`, wait for a zero command, and return the stop's message."""
        message = self.expect_stop(fault_code, trigger_fault)
        self.wait_for_zero_command()
        return message

    def assert_no_motion(self, duration=0.4):
        """Assert that all streamed commands in the next `duration` seconds are zero."""
        self.commands.clear()
        self.probe.spin_for(duration)
        assert not any(any(message.data) for message in self.commands)

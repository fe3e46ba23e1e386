"""An executor, a safety monitor and a simulated robot in one process, on a virtual clock."""

from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np

from bpe_ros.commands.effort import EffortInterface
from bpe_ros.commands.trajectory import encode_trajectory
from bpe_ros.core.faults import FaultError
from bpe_ros.core.parameterization import Solution
from bpe_ros.core.trajectory import JOINT_EFFORT, JOINT_POSITION, JOINT_VELOCITY
from bpe_ros.hardware.connection import create_status_watchdog
from bpe_ros.hardware.errors import PolicyFaultError
from bpe_ros.hardware.executor import EpisodeCallbacks
from bpe_ros.hardware.factory import create_robot_evaluator
from bpe_ros.hardware.messages import ControllerRoute, MonitorStatus, MotionRequest, RequestKind
from bpe_ros.hardware.safety_monitor import SafetyMonitor
from bpe_ros.hardware.simulated_robot import SimulatedRobot
from bpe_ros.hardware.state_estimator import StateEstimator
from bpe_ros.hardware.wiring import create_wiring
from bpe_ros.robot.joint_trajectory import JointTrajectory
from bpe_ros.signals.base import SignalSample
from bpe_ros.simulation.backends import create_backend
from bpe_ros.simulation.backends.compiled import CompiledBackend
from bpe_ros.simulation.evaluator import EvaluatorCallbacks
from bpe_ros.tasks import create_task
from test.support.robots import CART_POLE_URDF, create_task_settings

START_TIME_S = 100.0
MAX_TIME_S = 1000.0
MAX_SPIN_S = 0.005
TIME_TOLERANCE_S = 1e-9
STARTUP_DURATION_S = 0.5
INTERFACE_SETTINGS = {
    "effort": {},
    "velocity": {"interface": "velocity"},
    "position": {"interface": "position"},
    "trajectory": {"policy": "dmp"},
}
STREAMED_INTERFACES = ["effort", "velocity", "position"]
MODEL_ERRORS = {"sim_delay": 0.02, "sim_mass": 1.3, "sim_jitter": 0.005}
SENSOR_NOISE = {"sim_position_noise": 0.01, "sim_velocity_noise": 0.05}
FAR_POSITION = [1.5, -1.2]
CART_POLE_TASK = {"urdf": CART_POLE_URDF, "passive": ["hinge"], "goal": [0.3, 0], "duration": 1}


@dataclass(frozen=True)
class StateHistory:
    """The true states of the simulated robot: (samples,) times and (samples, joints) states."""

    time: np.ndarray
    position: np.ndarray
    velocity: np.ndarray


class VirtualTrajectoryBuffer:
    """Implements `TrajectoryBuffer` for a `VirtualRobot`."""

    def __init__(self, robot):
        self._robot = robot
        self._slices = []

    def append_points(self, points):
        self._slices.append(points)

    def seal_message(self, start_time):
        columns = zip(*(vars(points).values() for points in self._slices), strict=True)
        self._trajectory = JointTrajectory(*map(np.concatenate, columns))
        self._start_time = start_time

    def publish_message(self):
        self._robot.publish_trajectory(self._trajectory, self._start_time)


class VirtualRobot:
    """A simulated robot that implements `RobotConnection` and `Gripper`.

    If `settings` is None, `setting_overrides` define a task for the two-link robot.

    Attributes:
        commands, command_times: the commands published to the controller, and their times in s.
        is_publishing: whether joint states are delivered.
        signal_overrides: maps a signal's name to a function that corrupts its values.
        muted_sources: the names of the buffered sources whose messages are not delivered.
        is_monitor_alive: whether the safety monitor runs.
        episode_start_times: the time in s at which each policy started to command the robot.
        reset_response: the response of the reset service, or None if it never responds.
    """

    def __init__(
        self,
        settings=None,
        is_armed=True,
        start_position=None,
        has_manager=True,
        create_physics=create_backend,
        reward_buffer=None,
        **setting_overrides,
    ):
        self.settings = settings or create_task_settings(**setting_overrides)
        self.task = create_task(self.settings)
        self.policy = self.task.create_policy()
        robot = self.task.robot
        self.time = START_TIME_S
        self.simulation = SimulatedRobot(
            self.task,
            robot.default_dynamics,
            self.settings,
            seed=self.settings.seed,
            start_time=START_TIME_S,
            create_physics=create_physics,
        )
        self.controller = self.simulation.controller
        if start_position is not None:
            self.simulation.reset(np.array(start_position, float))
        self.commands = []
        self.command_times = []
        self.is_publishing = True
        self.signal_overrides = {}
        self.muted_sources = set()
        self.reset_response = SimpleNamespace(success=True, message="")
        self.episode_start_times = []
        self.warnings = []
        self._states = []
        self._events = []

        wiring = create_wiring(robot, self.task.signal_sources, self.settings)
        self.state = StateEstimator(robot, wiring, lambda: self.time)
        self.status = MonitorStatus()
        self.status_watchdog = create_status_watchdog(self.state)
        monitor_state = StateEstimator(robot, wiring, lambda: self.time)
        self.monitor = SafetyMonitor(robot, monitor_state, self, is_armed)
        self.monitor.set_route(ControllerRoute("commands", robot.driven_limits.names, has_manager))
        self.is_monitor_alive = True
        callbacks = EvaluatorCallbacks(on_episode_start=self._record_episode_start)
        self.evaluator = create_robot_evaluator(
            self, self.task, self.settings, self, callbacks, self.warnings.append, reward_buffer
        )
        self.executor = self.evaluator.executor
        self.client = self.executor.client
        self.run_for(STARTUP_DURATION_S)

    # For tests

    @property
    def is_armed(self):
        return self.monitor.latch.is_armed

    @property
    def stop_fault(self):
        return self.monitor.latch.last_fault

    def create_solution(self):
        """Return the task's initial solution, whose `members` a test may modify."""
        mean = self.policy.get_search_space(np.random.default_rng(0)).mean
        return Solution(self.policy, mean[None].copy())

    def create_moving_solution(self):
        """Return a solution that keeps both joints moving, for any command interface."""
        solution = self.create_solution()
        interface = self.task.robot.command_interface
        if interface.is_streamed and interface.has_servo:
            # The initial policy gives a servo no motion. Its last two parameters are biases.
            solution.members[0, -2:] = 1.0 if interface.commands_position else 0.15
        return solution

    def run_episode(self, solution=None, on_start=lambda: None):
        """Return the recording of a verified episode, or raise its fault."""

        def handle_start():
            self._record_episode_start()
            on_start()

        self.client.wait_for_permission()
        callbacks = EpisodeCallbacks(on_start=handle_start)
        outcome = self.executor.run_episode(solution or self.create_solution(), callbacks)
        if outcome.is_policy_fault:
            raise PolicyFaultError(outcome.fault)
        if outcome.fault is not None:
            raise FaultError(outcome.fault)
        self.executor.verify_response()
        return outcome.recording

    def evaluate_solution(self, solution=None):
        solution = solution or self.create_solution()
        conditions = self.task.create_home_conditions()
        return self.evaluator.evaluate_candidates(
            solution.policy, solution.members[None], conditions
        )

    def schedule_event(self, delay, action):
        self._events.append((self.time + delay, action))

    def get_history(self, since=0.0):
        states = [(time, state) for time, state in self._states if time >= since]
        return StateHistory(
            time=np.array([time for time, _ in states]),
            position=np.array([state.position for _, state in states]),
            velocity=np.array([state.velocity for _, state in states]),
        )

    def send_test_request(self, kind, payload=None, client_id="test", stop_count=None):
        """Send a request to the monitor directly, without the executor's client."""
        if stop_count is None:
            stop_count = self.monitor.latch.stop_count
        self.send_request(MotionRequest(client_id, stop_count, kind, payload).to_json())

    def request_command(self, payload, **options):
        self.send_test_request(RequestKind.COMMAND, payload, **options)

    def request_trajectory(self, trajectory):
        self.request_command(encode_trajectory(trajectory))

    def run_for(self, duration, send_heartbeats=False):
        end_time = self.time + duration
        while self.time < end_time - TIME_TOLERANCE_S:
            self.spin(min(MAX_SPIN_S, end_time - self.time))
            if send_heartbeats:
                self.send_test_request(RequestKind.HEARTBEAT)

    # RobotConnection

    def spin(self, timeout):
        assert self.time < MAX_TIME_S, f"the virtual time exceeds {MAX_TIME_S} s"
        self.time += min(max(timeout, 0), MAX_SPIN_S)
        while self.simulation.time + self.simulation.state_period <= self.time + TIME_TOLERANCE_S:
            self.simulation.advance_time()
            self._states.append((self.simulation.time, self.simulation.get_true_state()))
            self._publish_signals()
        due_actions = [action for time, action in self._events if time <= self.time]
        self._events = [(time, action) for time, action in self._events if time > self.time]
        for action in due_actions:
            action()
        if self.is_monitor_alive:
            self.monitor.update()
            self.status = self.monitor.get_status()
            self.status_watchdog.feed()

    def send_request(self, text):
        if self.is_monitor_alive:
            self.monitor.handle_request(text)

    def format_arm_command(self):
        return "arm"

    def connect_controller(self, route):
        return None

    def call_reset_service(self):
        self.simulation.reset()
        response = self.reset_response
        return SimpleNamespace(done=lambda: response is not None, result=lambda: response)

    def publish_command(self, command):
        self._record_command(command)
        assert self.controller.handle_command(command, self.time) is None

    def publish_trajectory(self, trajectory, start_time=0.0):
        self._record_command(trajectory)
        names = self.task.robot.driven_limits.names
        assert self.controller.handle_trajectory(names, trajectory, start_time, self.time) is None

    def create_trajectory_buffer(self):
        return VirtualTrajectoryBuffer(self)

    # Gripper

    def release_object(self, name, time):
        self.simulation.release_object(name, time)

    def cancel_release(self, name):
        self.simulation.cancel_release(name)

    def check_connection(self):
        return None

    def _record_episode_start(self):
        self.episode_start_times.append(self.time)

    def _record_command(self, command):
        self.commands.append(command)
        self.command_times.append(self.time)

    def _publish_signals(self):
        stamp = self.simulation.time
        signals = self.simulation.read_signals()
        for name, override in self.signal_overrides.items():
            signals[name] = override(signals[name])
        if self.is_publishing:
            for state in (self.state, self.monitor.state):
                state.handle_joint_state(
                    self.task.joint_names,
                    positions=signals[JOINT_POSITION],
                    velocities=signals[JOINT_VELOCITY],
                    efforts=signals[JOINT_EFFORT],
                    stamp=stamp,
                    publisher_id="driver",
                )
        tracker = self.executor.signal_tracker
        for source_name, buffer in tracker.buffers.items():
            if source_name not in self.muted_sources:
                source_signals = {name: signals[name] for name in buffer.source.signal_names}
                tracker.add_sample(source_name, SignalSample(stamp, source_signals))


def create_virtual_robot(interface_name, **setting_overrides):
    """Return a two-link `VirtualRobot` with the default policy for an interface."""
    return VirtualRobot(**INTERFACE_SETTINGS[interface_name] | setting_overrides)


class PdServoBackend(CompiledBackend):
    """Tracks a trajectory by PD control, with steady-state errors from gravity and friction."""

    def __init__(self, robot, stiffness, damping):
        super().__init__(replace(robot, command_interface=EffortInterface()))
        self._stiffness = stiffness
        self._damping = damping

    def step(self, commands):
        state = self.get_state()
        position_error = commands[:, :, 0, 0] - state.position
        effort = self._stiffness * position_error - self._damping * state.velocity
        return super().step(effort[:, :, None, None])

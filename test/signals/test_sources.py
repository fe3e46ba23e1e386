"""Signal sources in simulation, in messages and in tables, including a custom source."""

import pickle
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import FaultCode
from bpe_ros.core.trajectory import JOINT_POSITION, JOINT_VELOCITY
from bpe_ros.signals import SIGNAL_SOURCES
from bpe_ros.signals.base import (
    SignalSample,
    SignalSource,
    SimulatedState,
    format_topic_name,
    simulate_signals,
)
from bpe_ros.signals.joints import JointSource
from bpe_ros.signals.observation import (
    CustomObservation,
    ObservationLayout,
    ObservationTerm,
    Transform,
)
from bpe_ros.signals.pose import PoseSource
from bpe_ros.signals.tracker import SignalTracker
from bpe_ros.tasks import create_task
from test.support.episodes import create_resting_trajectory
from test.support.robots import COLLISION_URDF, create_task_settings

JOINT_SOURCE = JointSource(("shoulder", "elbow"))
BALL_POSE = np.array([1, 2, 3, 0, 0.6, 0, 0.8])


@dataclass(frozen=True)
class CompassSource(SignalSource):
    """The direction of a planar arm's last link."""

    message_type = "std_msgs/msg/Float64"

    name: str = "compass"

    @classmethod
    def create_sources(cls, robot):
        return [cls()]

    @property
    def default_topic(self):
        return "/compass"

    @property
    def column_names(self):
        return {"compass/heading": ["compass/heading"]}

    def simulate_signals(self, state):
        return {"compass/heading": state.position.sum(axis=-1, keepdims=True)}

    def decode_message(self, message):
        return SignalSample(stamp=0.0, signals={"compass/heading": np.array([message.data])})

    def encode_message(self, signals, message):
        message.data = signals["compass/heading"].item()


def test_registered_source_reaches_reward_policy_table_and_tracker(monkeypatch):
    monkeypatch.setitem(SIGNAL_SOURCES._entries, "compass", CompassSource)
    code = "def reward(episode):\n    return episode.signal('compass/heading')[:, 0]"
    task = create_task(create_task_settings(code=code))
    sources = task.signal_sources
    trajectory = create_resting_trajectory(task, [0.2, 0.3])
    state = SimulatedState(trajectory.position, trajectory.velocity)
    trajectory = trajectory.with_signals(simulate_signals(sources, state))
    assert task.compute_returns(trajectory) == pytest.approx(0.5 * task.step_count)

    layout = ObservationLayout((ObservationTerm("compass/heading", 0, Transform.SINE),))
    assert_allclose(layout.build_observation(trajectory.signals), np.sin(0.5))
    assert layout.format_labels(sources, 1) == ["sin(compass/heading)"]

    compass = sources[-1]
    parsed_signals = compass.parse_columns(compass.format_columns(trajectory))
    assert_array_equal(parsed_signals["compass/heading"], trajectory.signals["compass/heading"])

    tracker = SignalTracker(sources, {"compass": compass.default_topic})
    tracker.handle_message("compass", SimpleNamespace(data=np.nan), receive_time=1.0)
    assert tracker.check_received().code is FaultCode.SIGNAL_INVALID
    for receive_time, heading in [(2.0, 0.0), (4.0, 1.0)]:
        message = SimpleNamespace()
        compass.encode_message({"compass/heading": np.array([heading])}, message)
        tracker.handle_message("compass", message, receive_time)
    assert tracker.interpolate_signals(np.array([3.0]))["compass/heading"] == 0.5


def test_table_has_documented_columns():
    objects = {"ball": {"sphere": 0.02, "mass": 0.1, "at": [0, 1, 0]}}
    settings = create_task_settings(
        urdf=COLLISION_URDF, objects=objects, passive=["elbow"], policy="mlp"
    )
    task = create_task(settings)
    joint_source, ball_source = task.signal_sources
    trajectory = create_resting_trajectory(task, [0.2, 0.3])
    columns = joint_source.format_columns(trajectory)
    assert list(columns) == [
        "shoulder/position",
        "shoulder/velocity",
        "shoulder/command",
        "shoulder/effort",
        "elbow/position",
        "elbow/velocity",
    ]
    assert_array_equal(columns["shoulder/command"][-2:], [0.2, np.nan])
    assert ball_source == PoseSource("ball", body_index=0, frame_id="base")
    assert ball_source.format_columns(trajectory) == {}
    assert ball_source.parse_columns(columns) == {}

    poses = np.tile(BALL_POSE, (len(task.time), 1))
    columns = ball_source.format_columns(trajectory.with_signals({"ball/pose": poses}))
    assert list(columns) == [f"ball/{name}" for name in ("x", "y", "z", "qx", "qy", "qz", "qw")]
    assert_array_equal(ball_source.parse_columns(columns)["ball/pose"], poses)


def test_ros_messages_round_trip():
    geometry_msgs = pytest.importorskip("geometry_msgs.msg")
    sensor_msgs = pytest.importorskip("sensor_msgs.msg")
    state = SimulatedState(np.array([0.1, 0.2]), np.array([0.3, 0.4]), BALL_POSE[np.newaxis])
    for source, message in [
        (JOINT_SOURCE, sensor_msgs.JointState()),
        (PoseSource("ball", body_index=0), geometry_msgs.PoseStamped()),
    ]:
        assert source.message_type.endswith(f"/msg/{type(message).__name__}")
        signals = source.simulate_signals(state)
        source.encode_message(signals, message)
        message.header.stamp.sec = 2
        message.header.stamp.nanosec = 500_000_000
        sample = source.decode_message(message)
        assert sample.stamp == 2.5
        np.testing.assert_equal(sample.signals, signals)


def test_joint_state_is_decoded_by_name():
    header = SimpleNamespace(stamp=SimpleNamespace(sec=1, nanosec=0))
    message = SimpleNamespace(
        header=header, name=["elbow", "gripper", "shoulder"], position=[1, 2, 3], velocity=[]
    )
    signals = JOINT_SOURCE.decode_message(message).signals
    assert signals[JOINT_POSITION].tolist() == [3, 1]
    assert np.isnan(signals[JOINT_VELOCITY]).all()


def test_topic_name_is_valid_for_any_link_name():
    assert format_topic_name("3d base-link", "pose") == "/_3d_base_link/pose"


def test_layout_builds_labels_and_serializes_its_terms():
    layout = ObservationLayout(
        (
            ObservationTerm(JOINT_POSITION, 1, Transform.COSINE),
            ObservationTerm(JOINT_VELOCITY, 0),
            ObservationTerm(JOINT_POSITION, 0),
        )
    )
    observation = layout.observe_joints(np.array([[0.1, 0.2]]), np.array([[0.3, 0.4]]))
    assert_allclose(observation, [[np.cos(0.2), 0.3, 0.1]])
    labels = layout.format_labels([JOINT_SOURCE], 3)
    assert labels == ["cos(elbow/position)", "shoulder/velocity", "shoulder/position"]
    assert ObservationLayout.from_json(layout.to_json()) == layout
    with pytest.raises(BpeError, match="no signal joint/velocity"):
        layout.build_observation({JOINT_POSITION: np.zeros(2)})


def test_custom_observation_is_not_pickled():
    observation = CustomObservation(lambda position, velocity: position + velocity)
    assert observation.observe_joints(np.ones(1), np.ones(1)) == 2
    assert pickle.loads(pickle.dumps(observation)) is None

"""Poses from a real robot: frames, staleness and the origin of a floating base."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bpe_ros.core.faults import FaultCode
from bpe_ros.signals.base import SignalSample
from bpe_ros.signals.pose import PoseSource
from bpe_ros.signals.tracker import SignalTracker

BALL = PoseSource("ball", body_index=0, frame_id="base")
TRUNK = PoseSource("trunk", body_index=0, is_floating_base=True)
FACING_X = np.array([0, 0, 0, 1.0])
FACING_Y = np.array([0, 0, 1, 1]) / 2**0.5


def create_tracker(*sources, is_required=True):
    topics = {source.name: source.default_topic for source in sources}
    return SignalTracker(sources, topics, is_required)


def add_pose(tracker, name, stamp, position=(0, 0, 0), quaternion=FACING_X, frame_id=""):
    signals = {f"{name}/pose": np.concatenate([position, quaternion])}
    tracker.add_sample(name, SignalSample(stamp, signals, frame_id))


def test_floating_base_defines_episode_frame_for_all_poses():
    tracker = create_tracker(TRUNK, PoseSource("ball", body_index=1))
    add_pose(tracker, "trunk", 10.0, [5, 5, 0.3], FACING_Y, "odom")
    add_pose(tracker, "ball", 10.0, [4, 5, 0.1], FACING_Y, "odom")
    tracker.start_episode()
    add_pose(tracker, "trunk", 12.0, [5, 7, 0.3], -FACING_Y, "odom")
    signals = tracker.interpolate_signals(np.array([11.0]))
    assert_allclose(abs(signals["trunk/pose"]), [[1, 0, 0.3, 0, 0, 0, 1]], atol=1e-9)
    assert_allclose(signals["ball/pose"][0, :3], [0, 1, 0.1], atol=1e-9)
    assert_allclose(tracker.get_latest_signals(12.0)["trunk/pose"][:3], [2, 0, 0.3], atol=1e-9)
    assert list(tracker.get_latest_signals(12.0, critical_only=True)) == ["trunk/pose"]


def test_pose_in_another_frame_is_rejected():
    tracker = create_tracker(BALL)
    assert tracker.check_received().code is FaultCode.SIGNAL_MISSING
    add_pose(tracker, "ball", 1.0, frame_id="camera")
    fault = tracker.check_received()
    assert fault.code is FaultCode.SIGNAL_INVALID
    assert all(name in fault.message for name in ("/ball/pose", "camera", "base"))
    assert tracker.interpolate_signals(np.array([1.0])) == {}
    add_pose(tracker, "ball", 2.0, frame_id="/base")
    assert tracker.check_received(since=2.0) is None
    assert tracker.check_received(since=2.1).code is FaultCode.SIGNAL_MISSING


@pytest.mark.parametrize("quaternion", [[0, 0, 0, 0], [np.nan, 0, 0, 1]])
def test_invalid_quaternion_is_rejected(quaternion):
    tracker = create_tracker(BALL)
    add_pose(tracker, "ball", 1.0, quaternion=quaternion)
    assert tracker.check_received().code is FaultCode.SIGNAL_INVALID


def test_stale_base_is_a_fault_and_stale_object_keeps_its_pose():
    tracker = create_tracker(TRUNK, BALL)
    add_pose(tracker, "trunk", 10.0)
    add_pose(tracker, "ball", 1.0)
    assert tracker.check_critical_signals(now=10.9) is None
    assert tracker.check_critical_signals(now=11.1).code is FaultCode.SIGNAL_STALE
    assert list(tracker.get_latest_signals(now=11.1)) == ["ball/pose"]


def test_optional_base_is_monitored_only_after_its_first_pose():
    assert create_tracker(TRUNK).check_critical_signals(now=5.0).code is FaultCode.SIGNAL_STALE
    tracker = create_tracker(TRUNK, is_required=False)
    assert tracker.check_critical_signals(now=5.0) is None
    add_pose(tracker, "trunk", 1.0)
    assert tracker.check_critical_signals(now=5.0).code is FaultCode.SIGNAL_STALE


def test_late_sample_is_dropped_and_clock_reset_clears_buffer():
    tracker = create_tracker(BALL)
    add_pose(tracker, "ball", 10.0, [1, 0, 0])
    add_pose(tracker, "ball", 9.5, [2, 0, 0])
    assert tracker.interpolate_signals(np.array([9.5]))["ball/pose"][0, 0] == 1
    add_pose(tracker, "ball", 0.5)
    assert tracker.check_received().code is FaultCode.SIGNAL_MISSING

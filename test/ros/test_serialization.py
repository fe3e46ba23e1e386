"""Round trips of batches, results, controllers and commands through ROS serialization."""

import contextlib
from dataclasses import dataclass, fields, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from rclpy.serialization import deserialize_message, serialize_message

from bpe_ros.commands import COMMAND_INTERFACES, get_command_interface
from bpe_ros.commands.effort import EffortInterface
from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.core.parameterization import Solution
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.robot.joint_trajectory import JointTrajectory
from bpe_ros.ros.common.messages import import_message_class
from bpe_ros.ros.serialization.batch import Batch, decode_batch, encode_batch
from bpe_ros.ros.serialization.commands import TrajectoryCodec, TrajectoryCommand, get_command_codec
from bpe_ros.ros.serialization.multi_array import MAX_VALUE_COUNT
from bpe_ros.ros.serialization.result import (
    decode_result,
    encode_error,
    encode_missing_batch,
    encode_result,
)
from bpe_ros.ros.serialization.solution import decode_solution, encode_solution
from bpe_ros.settings import Settings
from bpe_ros.simulation.evaluator import EpisodeRecord, EvaluationResult
from bpe_ros.tasks import create_task

POLICY = create_task(Settings()).create_policy()
FINITE_FLOATS = st.floats(allow_nan=False, allow_infinity=False)
CORRUPTIONS = ("offset", "axis_size", "replaced_label", "extended_label", "value", "missing_axes")


@st.composite
def generate_conditions(draw):
    episode_count = draw(st.integers(1, 4))
    state_shape = (episode_count, draw(st.integers(0, 3)))
    indices = arrays(np.intp, episode_count, elements=st.integers(0, 2**31))
    return EpisodeConditions(
        seed=draw(indices),
        position=draw(arrays(float, state_shape, elements=FINITE_FLOATS)),
        velocity=draw(arrays(float, state_shape, elements=FINITE_FLOATS)),
        mass_scale=draw(arrays(float, episode_count, elements=FINITE_FLOATS)),
        delay_periods=draw(arrays(float, episode_count, elements=FINITE_FLOATS)),
        posterior_index=draw(st.none() | indices),
        apply_balance_penalty=draw(st.booleans()),
    )


BATCHES = st.builds(
    Batch,
    task_hash=st.just("abc123"),
    policy=st.just(POLICY),
    candidates=arrays(float, array_shapes(min_dims=3, max_dims=3), elements=FINITE_FLOATS),
    conditions=generate_conditions(),
    attempt=st.integers(0, 9),
)


def transmit_message(message):
    return deserialize_message(serialize_message(message), type(message))


def transmit_result(result):
    response_values = [transmit_message(value) for value in encode_result(result)]
    return decode_result(response_values, result.returns.shape)


def create_batch(candidate_shape=(1, 1, 3), episode_count=1):
    conditions = EpisodeConditions.at_rest(np.zeros(2), episode_count)
    return Batch("abc123", POLICY, np.zeros(candidate_shape), conditions)


def assert_equal_batches(actual, expected):
    assert actual.batch_id == expected.batch_id
    assert actual.attempt == expected.attempt
    np.testing.assert_array_equal(actual.candidates, expected.candidates, strict=True)
    for field in fields(EpisodeConditions):
        actual_values = getattr(actual.conditions, field.name)
        expected_values = getattr(expected.conditions, field.name)
        np.testing.assert_array_equal(actual_values, expected_values, strict=True)


@given(BATCHES)
def test_batch_is_transmitted_exactly(batch):
    assert_equal_batches(decode_batch(transmit_message(encode_batch(batch))), batch)


def test_batch_has_documented_layout():
    batch = create_batch(candidate_shape=(4, 1, 3), episode_count=5)
    layout = encode_batch(batch).layout
    candidate_axis, member_axis, parameter_axis = layout.dim
    assert candidate_axis.label == (
        f"candidate batch={batch.batch_id} starts=5 attempt=0 columns=seed,position[0],position[1],"
        "velocity[0],velocity[1],mass_scale,delay_periods,apply_balance_penalty"
    )
    assert member_axis.label == "member"
    assert parameter_axis.label.startswith("parameter policy={")
    assert [axis.size for axis in layout.dim] == [4, 1, 3]
    assert layout.data_offset == 5 * 8  # 5 episodes of 8 condition columns


def test_attempt_changes_batch_id():
    batch = create_batch()
    assert replace(batch, attempt=1).batch_id != batch.batch_id


def test_batch_does_not_carry_policy_inputs():
    received_policy = decode_batch(encode_batch(create_batch())).policy
    assert received_policy == POLICY
    assert POLICY.observation is not None
    assert received_policy.observation is None


@given(BATCHES, st.integers(0, 2**32 - 1), st.text(), st.sampled_from(CORRUPTIONS))
def test_corrupted_batch_is_rejected_or_unchanged(batch, number, text, corruption):
    message = encode_batch(batch)
    axis_index = number % len(message.layout.dim)
    if corruption == "offset":
        message.layout.data_offset = number
    elif corruption == "axis_size":
        message.layout.dim[axis_index].size = number
    elif corruption == "replaced_label":
        message.layout.dim[0].label = text
    elif corruption == "extended_label":
        message.layout.dim[0].label += text
    elif corruption == "value":
        message.data[number % len(message.data)] = number if number % 2 else np.nan
    else:
        message.layout.dim = message.layout.dim[:axis_index]
    with contextlib.suppress(BpeError):
        assert_equal_batches(decode_batch(message), batch)


def test_oversized_batch_is_rejected_by_sender_and_receiver():
    with pytest.raises(BpeError, match="over the limit"):
        encode_batch(create_batch(candidate_shape=(1, 1, MAX_VALUE_COUNT)))
    # The message is small, but 5000 candidates under 5000 conditions exceed `MAX_VALUE_COUNT`.
    message = encode_batch(create_batch(candidate_shape=(5000, 1, 1), episode_count=5000))
    with pytest.raises(BpeError, match="episodes at most"):
        decode_batch(message)


@given(arrays(float, array_shapes(min_dims=2, max_dims=2)))
def test_returns_are_transmitted_exactly_even_if_not_finite(returns):
    received = transmit_result(EvaluationResult(returns))
    np.testing.assert_array_equal(received.returns, returns, strict=True)
    with pytest.raises(BpeError, match=f"expected {returns.size} returns"):
        decode_result(encode_result(EvaluationResult(np.append(returns, 0))), returns.shape)


def test_faults_and_recordings_are_transmitted_with_their_indices():
    rng = np.random.default_rng(0)
    signals = {"joint/position": rng.normal(size=(4, 2)), "imu/gravity": rng.normal(size=(4, 3))}
    signals |= {"command": np.full((3, 1), np.nan), "motion/duration": np.array(1.5)}
    recording = Trajectory(("a", "b"), np.arange(4.0), signals)
    result = EvaluationResult(
        returns=np.array([[1.0, -np.inf]]),
        faults={(np.intp(0), np.intp(1)): Fault(FaultCode.DEADLINE_MISSED, "a: b")},
        episodes={
            (0, 0): EpisodeRecord(recording, reward_terms={"error": -1.0}),
            (0, 1): EpisodeRecord(needs_repeat=True, is_deadline_missed=True),
        },
    )
    received = transmit_result(result)
    assert received.faults == result.faults
    scored_episode = received.get_episode((0, 0))
    assert scored_episode.reward_terms == {"error": -1.0}
    assert not scored_episode.needs_repeat
    assert scored_episode.recording.joint_names == ("a", "b")
    np.testing.assert_array_equal(scored_episode.recording.time, recording.time, strict=True)
    np.testing.assert_equal(scored_episode.recording.signals, signals)
    repeated_episode = received.get_episode((0, 1))
    assert repeated_episode.recording is None
    assert repeated_episode.needs_repeat and repeated_episode.is_deadline_missed


def test_missing_batch_is_none_and_runner_error_is_raised():
    assert decode_result(encode_missing_batch(), (1, 1)) is None
    with pytest.raises(BpeError, match="the reward failed"):
        decode_result(encode_error("the reward failed"), (1, 1))


def test_controller_is_accepted_only_for_same_policy_and_joints():
    other_policy = create_task(Settings(hidden=5)).create_policy()
    members = np.random.default_rng(0).normal(size=(3, POLICY.parameter_count))
    message = transmit_message(encode_solution(Solution(POLICY, members), ["a", "b"]))
    solution = decode_solution(message, [other_policy, POLICY], ["a", "b"])
    assert solution.policy is POLICY
    np.testing.assert_array_equal(solution.members, members)
    with pytest.raises(BpeError, match="another policy"):
        decode_solution(message, [other_policy], ["a", "b"])
    with pytest.raises(BpeError, match="other joints"):
        decode_solution(message, [POLICY], ["b", "a"])


@pytest.mark.parametrize("interface_name", COMMAND_INTERFACES)
def test_each_command_interface_has_codec_for_its_message_type(interface_name):
    interface = get_command_interface(interface_name)
    message_class = import_message_class(interface.message_type)
    assert get_command_codec(interface).message_class is message_class


def test_codec_is_selected_by_message_type_and_not_by_name():
    @dataclass(frozen=True)
    class CurrentInterface(EffortInterface):
        name = "current"

    @dataclass(frozen=True)
    class TwistInterface(EffortInterface):
        message_type = "geometry_msgs/msg/Twist"

    assert get_command_codec(CurrentInterface()) is get_command_codec(EffortInterface())
    with pytest.raises(BpeError, match="geometry_msgs/msg/Twist"):
        get_command_codec(TwistInterface())


def test_trajectory_is_transmitted_and_point_of_wrong_size_is_rejected():
    position, velocity = np.random.default_rng(0).normal(size=(2, 3, 2))
    trajectory = JointTrajectory(np.array([0, 0.25, 1.5]), position, velocity)
    codec = TrajectoryCodec()
    message = codec.encode_command(TrajectoryCommand(("a", "b"), trajectory, start_time=12.5))
    received = codec.decode_command(transmit_message(message))
    assert (list(received.joint_names), received.start_time) == (["a", "b"], 12.5)
    np.testing.assert_allclose(received.trajectory.time, trajectory.time, rtol=1e-15)
    np.testing.assert_array_equal(received.trajectory.position, position)
    np.testing.assert_array_equal(received.trajectory.velocity, velocity)
    message.points[1].positions.append(0.0)
    with pytest.raises(BpeError, match="2 joints"):
        codec.decode_command(message)

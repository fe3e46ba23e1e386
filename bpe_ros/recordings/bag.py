"""Reads joint states and commands from a rosbag2, in SQLite or MCAP, without ROS."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.rosbag2 import Reader
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.recordings.clocks import convert_receive_times
from bpe_ros.recordings.repair import RepairConfig, hold_commands, repair_rows
from bpe_ros.recordings.series import (
    JointSeries,
    JointStateMessage,
    tabulate_messages,
)

STATE_MESSAGE_TYPE = "sensor_msgs/msg/JointState"
COMMAND_MESSAGE_TYPE = "std_msgs/msg/Float64MultiArray"
MAX_MESSAGE_COUNT = 1_000_000


@dataclass(frozen=True, eq=False)
class _JointStates:
    """A repaired series, and the receive times and stamps of its first joint's messages, in s."""

    series: JointSeries
    receive_time: Array
    stamp: Array


def read_bag(
    paths: Sequence[Path],
    joint_names: Sequence[str],
    state_topic: str,
    command_topic: str | None,
    driven_count: int,
    config: RepairConfig,
) -> JointSeries:
    """Return the repaired series of one bag. `read_series` describes the other parameters.

    Args:
        paths: the bag's directory, or the bag's storage files.
    """
    with open_bag(paths) as readers:
        states = _read_joint_states(readers, joint_names, state_topic, config)
        if command_topic is None:
            return states.series
        if not command_topic:
            command_topic = _detect_command_topic(readers, states.series, driven_count)
        if command_topic is None:
            return _report_skipped_topics(readers, states.series, driven_count)
        receive_time, commands = _read_commands(readers, command_topic, driven_count)

    command_time = convert_receive_times(receive_time, states.receive_time, states.stamp)
    command = states.series.command.copy()
    command[:, :driven_count] = hold_commands(command_time, commands, states.series.time)
    return replace(states.series, command=command)


@contextmanager
def open_bag(paths: Sequence[Path]) -> Iterator[list[Reader]]:
    """Open a bag's directory or storage files. An error while reading them raises `BpeError`."""
    try:
        with ExitStack() as stack:
            sorted_paths = sorted(paths, key=_parse_file_numbers)
            yield [stack.enter_context(Reader(path)) for path in sorted_paths]
    except BpeError:
        raise
    except Exception as error:  # each storage plugin raises different exception types
        raise BpeError(f"the path is not a readable rosbag2 ({error})") from None


@cache
def load_standard_types() -> Typestore:
    """Return the standard message types. The result is shared, so register no other type in it."""
    return get_typestore(Stores.LATEST)


def _parse_file_numbers(path: Path) -> list[int]:
    """Return a sort key for the files of a split bag, which are numbered without padding."""
    return [int(digits) for digits in re.findall(r"\d+", path.stem)]


def list_topics(readers: Sequence[Reader], message_type: str) -> list[str]:
    """Return the topics that have at least one message of `message_type`."""
    topics = {
        connection.topic
        for reader in readers
        for connection in reader.connections
        if connection.msgtype == message_type and connection.msgcount > 0
    }
    return sorted(topics)


def iterate_messages(
    readers: Sequence[Reader], topic: str, typestore: Typestore | None = None
) -> Iterator[tuple[float, Any]]:
    """Yield the receive time in s and the message, for each message on `topic`.

    The default `typestore` has the standard message types.
    """
    if typestore is None:
        typestore = load_standard_types()
    message_count = 0
    for reader in readers:
        connections = [connection for connection in reader.connections if connection.topic == topic]
        message_count += sum(connection.msgcount for connection in connections)
        if message_count > MAX_MESSAGE_COUNT:
            raise BpeError(f"{topic} has over {MAX_MESSAGE_COUNT:,} messages")
        if not connections:
            continue  # an empty filter would select every topic
        for connection, nanoseconds, serialized_message in reader.messages(connections):
            yield (
                nanoseconds / 1e9,
                typestore.deserialize_cdr(serialized_message, connection.msgtype),
            )


def _format_topic_advice(topics: Sequence[str], setting_name: str) -> str:
    if not topics:
        return ""
    return f"; choose one of {', '.join(topics)} as {setting_name}"


def _select_state_topic(readers: Sequence[Reader], requested_topic: str) -> str:
    topics = list_topics(readers, STATE_MESSAGE_TYPE)
    if requested_topic in topics:
        return requested_topic
    if len(topics) == 1:
        return topics[0]
    advice = _format_topic_advice(topics, "joint_states_topic")
    raise BpeError(f"the bag has no joint states on {requested_topic}{advice}")


def _read_joint_states(
    readers: Sequence[Reader],
    joint_names: Sequence[str],
    requested_topic: str,
    config: RepairConfig,
) -> _JointStates:
    topic = _select_state_topic(readers, requested_topic)
    row_receive_times = []

    def convert_messages() -> Iterator[JointStateMessage]:
        for receive_time, message in iterate_messages(readers, topic):
            if not set(joint_names).isdisjoint(message.name):
                row_receive_times.append(receive_time)
            yield JointStateMessage(
                stamp=message.header.stamp.sec + message.header.stamp.nanosec / 1e9,
                names=message.name,
                position=message.position,
                velocity=message.velocity,
                effort=message.effort,
            )

    series = tabulate_messages(convert_messages(), joint_names)
    receive_time = np.array(row_receive_times)
    is_unstamped = np.mean(series.time == 0) > 0.5  # most of the header stamps are zero
    if is_unstamped:
        series = replace(series, time=receive_time)
        series = series.add_repairs("Used the receive times, as the joint states have no stamps.")
    has_first_joint = np.isfinite(series.position[:, 0])
    return _JointStates(
        series=repair_rows(series, joint_names, config),
        receive_time=receive_time[has_first_joint],
        stamp=series.time[has_first_joint],
    )


def _detect_command_topic(
    readers: Sequence[Reader], series: JointSeries, driven_count: int
) -> str | None:
    """Return the only topic whose messages have a value for each driven joint.

    Return None if there is no such topic, but `series` has measured efforts.
    """
    sizes_by_topic = {}
    for topic in list_topics(readers, COMMAND_MESSAGE_TYPE):
        _, message = next(iterate_messages(readers, topic))
        sizes_by_topic[topic] = len(message.data)
    matching_topics = [topic for topic, size in sizes_by_topic.items() if size == driven_count]
    if len(matching_topics) > 1:
        raise BpeError(f"choose one of {', '.join(matching_topics)} as command_topic")
    if matching_topics:
        return matching_topics[0]
    if np.nan_to_num(series.effort).any():
        return None
    size_list = "".join(f"; {topic} has {size}" for topic, size in sizes_by_topic.items())
    raise BpeError(
        "the bag has no efforts in its joint states, and no Float64MultiArray of commands "
        f"with {driven_count} values, one for each driven joint{size_list}"
    )


def _report_skipped_topics(
    readers: Sequence[Reader], series: JointSeries, driven_count: int
) -> JointSeries:
    for topic in list_topics(readers, COMMAND_MESSAGE_TYPE):
        series = series.add_repairs(f"Skipped {topic}, which does not have {driven_count} values.")
    return series


def _read_commands(readers: Sequence[Reader], topic: str, driven_count: int) -> tuple[Array, Array]:
    """Return the (M,) receive times and the (M, driven) values of the messages on `topic`."""
    topics = list_topics(readers, COMMAND_MESSAGE_TYPE)
    if topic not in topics:
        advice = _format_topic_advice(topics, "command_topic")
        raise BpeError(f"the bag has no Float64MultiArray of commands on {topic}{advice}")
    receive_times = []
    commands = []
    for receive_time, message in iterate_messages(readers, topic):
        if len(message.data) != driven_count:
            raise BpeError(
                f"a command on {topic} has {len(message.data)} values, "
                f"for {driven_count} driven joints"
            )
        receive_times.append(receive_time)
        commands.append(message.data)
    return np.array(receive_times), np.array(commands)

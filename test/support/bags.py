"""Writes rosbag2 files without ROS."""

from pathlib import Path

import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

TYPESTORE = get_typestore(Stores.LATEST)


def create_joint_state(stamp, names, position, velocity=(), effort=()):
    """Return a `JointState` whose header has `stamp`, in seconds."""
    seconds, nanoseconds = divmod(round(1e9 * stamp), 10**9)
    stamp_message = TYPESTORE.types["builtin_interfaces/msg/Time"](seconds, nanoseconds)
    return TYPESTORE.types["sensor_msgs/msg/JointState"](
        header=TYPESTORE.types["std_msgs/msg/Header"](stamp=stamp_message, frame_id=""),
        name=list(names),
        position=np.array(position, dtype=float),
        velocity=np.array(velocity, dtype=float),
        effort=np.array(effort, dtype=float),
    )


def create_command(joint_commands):
    """Return a `Float64MultiArray` with `joint_commands` as its data."""
    layout = TYPESTORE.types["std_msgs/msg/MultiArrayLayout"](dim=[], data_offset=0)
    return TYPESTORE.types["std_msgs/msg/Float64MultiArray"](
        layout=layout, data=np.array(joint_commands, dtype=float)
    )


def write_bag(records, storage="SQLITE3", version=9):
    """Write (receive time in s, topic, message) records into the directory `bag`, and return it."""
    message_types = {topic: message.__msgtype__ for _, topic, message in records}
    with Writer("bag", version=version, storage_plugin=StoragePlugin[storage]) as writer:
        connections = {
            topic: writer.add_connection(topic, message_type, typestore=TYPESTORE)
            for topic, message_type in message_types.items()
        }
        for receive_time, topic, message in sorted(records, key=lambda record: record[0]):
            serialized_message = TYPESTORE.serialize_cdr(message, message.__msgtype__)
            writer.write(connections[topic], round(1e9 * receive_time), serialized_message)
    return Path("bag")

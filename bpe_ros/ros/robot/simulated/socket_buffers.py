"""Enlarges the buffers in which this process receives datagrams."""

import os
import socket
from contextlib import suppress
from pathlib import Path

RECEIVE_BUFFER_SIZE_BYTES = 2**24  # Linux reduces it to net.core.rmem_max


def enlarge_receive_buffers() -> None:
    """Let each open socket queue a whole long trajectory, even while all cores are busy.

    With discovery restricted to this machine, ROS ignores the buffer size of a Fast DDS profile.
    """
    for path in Path("/proc/self/fd").iterdir():
        if path.is_socket():
            # Another thread may close a socket meanwhile.
            with suppress(OSError), socket.socket(fileno=os.dup(int(path.name))) as duplicate:
                duplicate.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER_SIZE_BYTES)

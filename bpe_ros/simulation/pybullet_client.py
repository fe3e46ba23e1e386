"""Imports PyBullet without its start-up message, and wraps a connection to it."""

import ctypes
import os
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

__all__ = ["PyBulletClient", "pybullet", "suppress_native_output"]

OUTPUT_DESCRIPTORS = (1, 2)  # standard output and standard error


@contextmanager
def suppress_native_output() -> Iterator[None]:
    """Discard what C code writes to standard output and standard error."""
    sys.stdout.flush()
    saved_descriptors = {descriptor: os.dup(descriptor) for descriptor in OUTPUT_DESCRIPTORS}
    null_descriptor = os.open(os.devnull, os.O_WRONLY)
    for descriptor in OUTPUT_DESCRIPTORS:
        os.dup2(null_descriptor, descriptor)
    try:
        yield
    finally:
        ctypes.CDLL(None).fflush(None)
        for descriptor, saved_descriptor in saved_descriptors.items():
            os.dup2(saved_descriptor, descriptor)
            os.close(saved_descriptor)
        os.close(null_descriptor)


with suppress_native_output():
    import pybullet


class PyBulletClient:
    """A separate physics world, with PyBullet's functions as methods.

    It disconnects on `close()`, or when it is garbage collected.
    """

    def __init__(self, connection_mode: int = pybullet.DIRECT) -> None:
        self._client_id = pybullet.connect(connection_mode)
        self.close = weakref.finalize(self, _disconnect_client, self._client_id)

    def __getattr__(self, name: str) -> Any:
        method = partial(getattr(pybullet, name), physicsClientId=self._client_id)
        setattr(self, name, method)
        return method


def _disconnect_client(client_id: int) -> None:
    with suppress(pybullet.error):  # raised if the user has closed its window
        pybullet.disconnect(client_id)

"""An rclpy node in the test's process, which observes and calls the nodes under test."""

import time
from contextlib import contextmanager

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from bpe_ros.ros.common.transport import disable_shared_memory

SPIN_TIMEOUT_S = 0.02
RESPONSE_TIMEOUT_S = 5
MAX_CALL_ATTEMPTS = 10


class ProbeNode(Node):
    """A node whose `shared_executor` also spins the nodes from `create_peer_node`."""

    def __init__(self, context):
        super().__init__("probe", context=context, enable_rosout=False)
        self.shared_executor = SingleThreadedExecutor(context=context)
        self.shared_executor.add_node(self)

    def create_peer_node(self, name, **options):
        """Return another node in the same process and domain."""
        node = rclpy.create_node(name, context=self.context, enable_rosout=False, **options)
        self.shared_executor.add_node(node)
        return node

    def record_topic(self, message_class, topic, qos=100):
        """Return a list to which each message on `topic` is appended."""
        messages = []
        self.create_subscription(message_class, topic, messages.append, qos)
        return messages

    def spin_until(self, condition, timeout=90):
        deadline = time.monotonic() + timeout
        while not condition():
            assert time.monotonic() < deadline, f"the condition is still false after {timeout} s"
            self.shared_executor.spin_once(SPIN_TIMEOUT_S)

    def spin_for(self, duration):
        end_time = time.monotonic() + duration
        self.spin_until(lambda: time.monotonic() > end_time)

    def spin_until_exit(self, process, expected_code=0):
        """Spin until a `LoggedProcess` exits, and return the result of its `wait_for_exit`."""
        self.spin_until(lambda: process.poll() is not None, timeout=180)
        return process.wait_for_exit(expected_code)

    def call_service(self, service_type, service_name, **request_fields):
        """Return the response. The call is retried, since discovery can lose a request."""
        client = self.create_client(service_type, service_name)
        self.spin_until(client.service_is_ready)
        for _ in range(MAX_CALL_ATTEMPTS):
            future = client.call_async(service_type.Request(**request_fields))
            self.shared_executor.spin_until_future_complete(future, RESPONSE_TIMEOUT_S)
            if future.done():
                break
        self.destroy_client(client)
        assert future.done(), f"{service_name} did not respond"
        return future.result()


@contextmanager
def open_probe_node(domain_id):
    """Yield a `ProbeNode` with a new context in the ROS domain `domain_id`."""
    context = rclpy.Context()
    context.init(domain_id=domain_id, initialize_logging=False)
    # Fast DDS crashes in destroy_node if a killed peer held the lock of a shared memory port.
    with disable_shared_memory():
        probe = ProbeNode(context)
    try:
        yield probe
    finally:
        nodes = probe.shared_executor.get_nodes()
        probe.shared_executor.shutdown()
        for node in nodes:
            node.destroy_node()
        context.shutdown()

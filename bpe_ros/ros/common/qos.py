"""Quality of service profiles."""

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

DEFAULT_QUEUE_DEPTH = 10
STREAM_QUEUE_DEPTH = 200  # for a topic with a high rate, of which every message is needed
LATCHED_QOS = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def create_best_effort_qos(depth: int) -> QoSProfile:
    """Return the profile of a subscription that matches reliable and best-effort publishers."""
    return QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)

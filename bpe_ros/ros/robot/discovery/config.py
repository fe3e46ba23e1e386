"""The timing of controller discovery."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DiscoveryConfig:
    """Timeouts and filters of controller discovery. Durations use the monotonic clock.

    Attributes:
        settling_time_s: the time without a new service after which discovery is assumed complete.
        response_timeout_s: the timeout for a discovered node to report its joints and its state.
        request_retry_period_s: the interval between two requests for a controller's parameters.
            A request or a response can be lost during discovery.
        manager_report_period_s: the maximum interval between two reports of a controller manager.
        transient_fault_duration_s: the duration of the fault for a foreign command or a
            deactivation.
        latched_status_delay_s: the maximum delay from matching an action server to receiving its
            latched status.
        goal_status_latency_s: the maximum delay from a goal's acceptance to receiving its status.
        cancel_retry_period_s: the interval between two requests to cancel a goal.
        max_wall_clock_offset_s: the offset from the wall clock above which a stamp is assumed to
            be simulated time.
        observer_node_prefixes: the name prefixes of nodes that subscribe to commands only to
            display or record them.
    """

    settling_time_s: float = 1.0
    response_timeout_s: float = 10.0
    request_retry_period_s: float = 1.0
    manager_report_period_s: float = 1.5
    transient_fault_duration_s: float = 1.0
    latched_status_delay_s: float = 0.25
    goal_status_latency_s: float = 0.05
    cancel_retry_period_s: float = 0.2
    max_wall_clock_offset_s: float = 86_400.0
    observer_node_prefixes: tuple[str, ...] = (
        "_ros2cli",
        "rosbag2_recorder",
        "rqt_gui",
        "foxglove_bridge",
        "plotjuggler",
    )


DEFAULT_DISCOVERY_CONFIG = DiscoveryConfig()

"""The `FollowJointTrajectory` action of a trajectory controller, in the test's process."""

import math
import time
import uuid

from action_msgs.msg import GoalStatus, GoalStatusArray
from action_msgs.srv import CancelGoal
from rclpy.qos import qos_profile_action_status_default
from trajectory_msgs.msg import JointTrajectory

from bpe_ros.ros.common.messages import decode_seconds

UPDATE_PERIOD_S = 0.02


class MockActionServer:
    """Emulates the status topic and the cancel service of joint_trajectory_controller's action.

    As in that controller, a trajectory on the topic replaces an active goal's trajectory, and the
    goal succeeds when the replacement ends.

    Args:
        on_cancel: the callback that runs just before a goal is canceled.
    """

    def __init__(self, node, controller_name, on_cancel):
        action_name = f"{controller_name}/follow_joint_trajectory"
        self._on_cancel = on_cancel
        self._goals = []
        self._end_time = math.inf
        self._publisher = node.create_publisher(
            GoalStatusArray, f"{action_name}/_action/status", qos_profile_action_status_default
        )
        node.create_service(CancelGoal, f"{action_name}/_action/cancel_goal", self._cancel_goal)
        node.create_subscription(
            JointTrajectory, f"{controller_name}/joint_trajectory", self._replace_trajectory, 10
        )
        node.create_timer(UPDATE_PERIOD_S, self._finish_due_goal)

    @property
    def goal_statuses(self):
        return [goal.status for goal in self._goals]

    @property
    def has_active_goal(self):
        return bool(self._goals) and self._goals[-1].status == GoalStatus.STATUS_EXECUTING

    def start_goal(self, duration_s):
        goal = GoalStatus()
        goal.goal_info.goal_id.uuid = list(uuid.uuid4().bytes)
        self._goals.append(goal)
        self.set_remaining_time(duration_s)
        self._set_status(GoalStatus.STATUS_EXECUTING)

    def set_remaining_time(self, duration_s):
        self._end_time = time.monotonic() + duration_s

    def _replace_trajectory(self, trajectory):
        self.set_remaining_time(decode_seconds(trajectory.points[-1].time_from_start))

    def _finish_due_goal(self):
        if self.has_active_goal and time.monotonic() > self._end_time:
            self._set_status(GoalStatus.STATUS_SUCCEEDED)

    def _cancel_goal(self, request, response):
        if self.has_active_goal and request.goal_info.goal_id == self._goals[-1].goal_info.goal_id:
            self._on_cancel()
            self._set_status(GoalStatus.STATUS_CANCELED)
        return response

    def _set_status(self, status):
        self._goals[-1].status = status
        self._publisher.publish(GoalStatusArray(status_list=self._goals))

"""Chooses the kind of policy for a user's task."""

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.errors import BpeError
from bpe_ros.core.source_files import is_class_reference
from bpe_ros.core.user_code import CodeReference
from bpe_ros.policies import get_policy_class
from bpe_ros.policies.base import Policy
from bpe_ros.policies.stabilizer import needs_balance
from bpe_ros.robot.configurations import JointGoal
from bpe_ros.settings.tasks import FREE, CustomTaskSettings


def select_default_kind(
    settings: CustomTaskSettings,
    robot: CommandedRobot,
    goal: JointGoal,
    has_custom_observation: bool,
) -> str:
    """Return the default of the setting `policy`. `robot` must use `settings.interface`."""
    if _list_learned_quantities(settings):
        return "dmp"
    if settings.floating:
        return "rhythm"
    if _can_plan_swing_up(settings, robot, goal):
        return "swing_up"
    is_setpoint_task = bool(settings.goal) and not goal.is_free.any() and not settings.passive
    if not is_setpoint_task or has_custom_observation or robot.command_interface.has_servo:
        return "mlp"
    return "mlp" if needs_balance(robot, goal) else "pd"


def select_policy_class(
    settings: CustomTaskSettings,
    robot: CommandedRobot,
    goal: JointGoal,
    has_custom_observation: bool,
) -> type[Policy]:
    """Return the class for `settings.policy`, or for the default kind if that is unset.

    Raises:
        BpeError: if there is no such policy, or it does not support the task.
    """
    kind = settings.policy or select_default_kind(settings, robot, goal, has_custom_observation)
    policy_class = get_policy_class(kind)
    learned_quantities = _list_learned_quantities(settings)
    if learned_quantities and not policy_class.learns_goal_and_duration:
        raise BpeError(f"{learned_quantities[0]} is for the policy dmp, not for {kind}")
    if has_custom_observation and not policy_class.accepts_custom_observation:
        raise BpeError(f"observe is for the policies mlp and linear, not for {kind}")
    return policy_class


def _can_plan_swing_up(
    settings: CustomTaskSettings, robot: CommandedRobot, goal: JointGoal
) -> bool:
    """The planner knows no obstacles, and no `start_states` or `observe` of a `bpe_ros.Task`."""
    has_network_setting = settings.hidden != CustomTaskSettings().hidden
    if (
        has_network_setting
        or settings.objects
        or is_class_reference(CodeReference.parse(settings.task))
    ):
        return False
    return needs_balance(robot, goal)


def _list_learned_quantities(settings: CustomTaskSettings) -> list[str]:
    quantities = []
    if settings.goal == FREE:
        quantities.append("goal: free")
    if isinstance(settings.duration, tuple):
        quantities.append("a range of durations")
    return quantities

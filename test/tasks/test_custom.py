"""Tasks from a URDF and a user's reward function or class."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bpe_ros.core.errors import BpeError
from bpe_ros.core.trajectory import JOINT_EFFORT
from bpe_ros.robot.urdf.reader import MAX_URDF_BYTES
from bpe_ros.settings import Settings
from bpe_ros.settings.loading import load_settings
from bpe_ros.tasks import create_task, load_task_robot, needs_user_code
from bpe_ros.tasks.margins import compute_limit_margins
from test.support.episodes import create_resting_trajectory, create_tracked_trajectory
from test.support.robots import REWARD_CODE, create_task_settings, write_task_files
from test.support.robots import TWO_LINK_URDF as URDF

CLASS_CODE = """import numpy as np
from bpe_ros.tasks.user_task import Task

class Complete(Task):
    def start_states(self, rng, count):
        return rng.normal(self.goal, 0.1, (count, 2)), np.zeros((count, 2))
    def observe(self, position, velocity):
        return np.concatenate([(position - self.home)[..., 1:], velocity[..., 1:]], axis=-1)
    def reward(self, episode):
        return -abs(episode.position[:, 1] - self.params["target"]) / self.limits.speed[1]

class InvalidObservation(Complete):
    def observe(self, position, velocity):
        return position.missing

class InvalidStates(Complete):
    def start_states(self, rng, count):
        return np.zeros((count, 3)), np.zeros((count, 3))

class WithSuccess(Complete):
    def success(self, episode):
        return True

class WithoutReward(Task):
    pass

class Unrelated:
    pass
"""
LINK_LENGTH_M = 0.4


def compute_resting_return(task):
    return task.compute_returns(create_resting_trajectory(task, task.robot.home)).item()


def create_initial_motion(task):
    policy = task.create_policy()
    mean = policy.get_search_space(np.random.default_rng(0)).mean
    return create_tracked_trajectory(task, policy, mean[None, None])  # 1 candidate of 1 member


def test_reward_receives_link_positions():
    code = "def reward(episode):\n    return episode.point('hand')[-1, 1]"
    task = create_task(create_task_settings(code=code, policy="dmp"))
    shoulder_goal, elbow_goal = 0.5, 0.8
    hand_y = LINK_LENGTH_M * (np.sin(shoulder_goal) + np.sin(shoulder_goal + elbow_goal))
    assert task.compute_returns(create_initial_motion(task)) == pytest.approx(hand_y, abs=1e-3)


def test_link_positions_are_correct_across_chunks():
    code = "def reward(episode):\n    return episode.pose('fore')[-1, 1, 3]"
    task = create_task(create_task_settings(code=code, duration=160, gravity=0))
    angles = np.array([[0.1, 0.2, 0.3], [0.4, 0.5, 0.6]])
    episodes = create_resting_trajectory(task, np.stack([angles, angles], axis=-1))
    assert_allclose(task.compute_returns(episodes), LINK_LENGTH_M * np.sin(angles))


def test_reward_receives_learned_goal_and_duration():
    code = (
        "def reward(episode):\n    return {'goal': episode.goal[1], 'duration': episode.duration}"
    )
    task = create_task(create_task_settings(code=code, goal="free", duration=[1, 2]))
    policy = task.create_policy()
    parameters = policy.get_search_space(np.random.default_rng(0)).mean
    parameters[-2:] = [0.7, -0.5]  # the elbow's goal, and the encoded duration
    episode = create_tracked_trajectory(task, policy, parameters[None, None]).select_episodes(0)
    assert task.itemize_return(episode).terms == pytest.approx({"goal": 0.7, "duration": 1.5})


def test_signal_returns_independent_row_for_each_step():
    code = """\
def reward(episode):
    episode.signal("joint/position")[:] = 9
    assert (episode.signal("joint/position") == episode.position).all()
    assert (episode.signal("command") == episode.command).all()
    return episode.signal("joint/velocity")[:, 0]
"""
    task = create_task(create_task_settings(code=code, policy="dmp"))
    trajectory = create_initial_motion(task)
    assert task.compute_returns(trajectory) == pytest.approx(trajectory.velocity[0, 1:, 0].sum())
    assert trajectory.position.max() < 1


@pytest.mark.parametrize("statement", ["episode.robot.speed[:] = 9", "episode.robot.speed = 9"])
def test_reward_cannot_change_limits(statement):
    code = f"def reward(episode):\n    {statement}\n    return 0"
    task = create_task(create_task_settings(code=code))
    with pytest.raises(BpeError, match=r"rewards\.py, line 2"):
        compute_resting_return(task)
    assert task.robot.limits.speed.tolist() == [4, 3]


def test_each_episode_receives_efforts_and_copy_of_params():
    code = (
        "def reward(episode):\n"
        "    episode.params['weights'][0] += 1\n"
        "    return episode.params['weights'][0] * episode.effort[-1, 1]"
    )
    task = create_task(create_task_settings(code=code, params={"weights": [1, 5]}))
    episodes = create_resting_trajectory(task, np.zeros((2, 2)))
    episodes = episodes.with_signals({JOINT_EFFORT: episodes.effort + 0.15})
    assert task.compute_returns(episodes).tolist() == [0.3, 0.3]


def test_tasks_do_not_share_modules_beside_their_rewards():
    code = "import eager\ndef reward(episode):\n    import lazy\n    return eager.N + lazy.N"
    tasks = []
    for number in (1, 2):
        directory = Path(str(number))
        directory.mkdir()
        write_task_files(code=code)
        for file_name in ("rewards.py", "robot.urdf", "task.yaml"):
            shutil.move(file_name, directory)
        for file_name in ("eager.py", "lazy.py"):
            (directory / file_name).write_text(f"N = {number}")
        tasks.append(create_task(load_settings(directory / "task.yaml")))
    assert [compute_resting_return(task) for task in tasks * 2] == [2, 4, 2, 4]


def test_reward_file_is_not_run_until_needed():
    settings = create_task_settings(code=f"open('executed', 'w').close()\n{REWARD_CODE}")
    assert not needs_user_code(settings)
    assert load_task_robot(settings).joint_names == ("shoulder", "elbow")
    task = create_task(settings, load_user_code=False)
    task.create_policy()
    assert not Path("executed").exists()
    assert compute_resting_return(task) == pytest.approx(-130)  # 100 steps of 0.5 + 0.8 rad
    assert Path("executed").exists()


def test_robot_is_loaded_without_task():
    Path("robot.urdf").write_text(URDF)
    robot = load_task_robot(Settings(urdf="robot.urdf", policy="dmp"))
    assert robot.command_interface.name == "trajectory"
    assert load_task_robot(Settings()).joint_names == ("hinge",)
    assert load_task_robot(Settings(task="Pendulum-v1")) is None


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("x = 1\n    return x / 0", "line 3: reward raised ZeroDivisionError"),
        ("return episode.point('foot')", "line 2: .*foot"),
        ("return episode.signal('imu/gravity')", "line 2: .*imu/gravity.*joint/position"),
        ("return episode.position", r"line 1: reward returned shape \(100, 2\)"),
        ("pass", "line 1: reward returned None"),
        ("return [1, [2]]", r"line 1: reward returned \[1, \[2\]\]"),
        ("return (", "line 2: "),
        ("return 0\nimport missing_module", "line 3: .*ModuleNotFoundError"),
    ],
)
def test_invalid_reward_is_reported_with_file_and_line(body, message):
    settings = create_task_settings(code=f"def reward(episode):\n    {body}\n")
    with pytest.raises(BpeError, match=rf"rewards\.py, {message}"):
        compute_resting_return(create_task(settings))


def test_success_function_must_return_boolean():
    code = f"{REWARD_CODE}\ndef is_positive(episode):\n    return episode.position[-1, 0] > 0\n"
    task = create_task(create_task_settings(code=code, success="rewards:is_positive"))
    episodes = create_resting_trajectory(task, [[1, 0], [-1, 0]])
    assert task.success_criterion.classify_episodes(episodes).tolist() == [True, False]
    task = create_task(create_task_settings(success="rewards:reward"))
    with pytest.raises(BpeError, match=r"(?s)rewards\.py, line 1: reward .*True or False"):
        task.success_criterion.classify_episodes(episodes)


@pytest.mark.parametrize(
    ("setting_overrides", "message"),
    [
        ({"task": "rewards:score"}, "has no function or class score"),
        ({"task": "missing:reward"}, "cannot import missing"),
        ({"joints": ["shoulder", "knee"]}, "knee.*shoulder, elbow"),
        ({"joints": 2}, "must list the names"),
        ({"max_speed": 4}, "max_speed would have no effect.*lowers no limit"),
        ({"mass": 1.4}, "mass would have no effect on task rewards:reward"),
        ({"hidden": 5, "reach": 2}, "hidden, reach would have no effect"),
        ({"policy_parameters": {"kp": [1, 2]}}, "policy_parameters would have no effect"),
        ({"passive": ["elbow"], "joints": ["elbow"]}, "elbow is listed twice"),
        ({"home": [0]}, "home has 1 values"),
        ({"goal": [0, 3]}, "goal .*elbow at 3"),
        ({"goal": "free", "policy": "mlp"}, "goal: free is for the policy dmp"),
        ({"interface": "trajectory"}, "interface must be one of effort, position, velocity"),
        ({"policy": "pd", "interface": "position"}, "pd commands effort"),
        ({"policy": "rhythm", "interface": "velocity"}, "rhythm commands position"),
        ({"policy": "dmp", "floating": True}, "floating robot"),
        ({"duration": [2, 1]}, r"duration must be .*\[2.0, 1.0\]"),
        ({"duration": 600, "rate": 100}, "60,000 steps"),
        ({"urdf": URDF.replace('effort="5"', 'effort="0"')}, "elbow no effort limit"),
        ({"urdf": URDF.replace(' lower="-2" upper="2"', "")}, "elbow no lower and upper"),
        ({"urdf": URDF.replace("inertial>", "unknown>")}, "no mass or inertia"),
        ({"urdf": URDF.replace('<link name="hand"/>', "")}, "link hand"),
        ({"urdf": URDF.replace('"0 0 1"', '"0 1 0"'), "max_effort": 1}, "gravity pulls elbow"),
        ({"urdf": URDF[:-3]}, "not valid XML"),
        ({"urdf": "<sdf/>"}, "not a URDF"),
        ({"urdf": " " * MAX_URDF_BYTES + URDF}, "4 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_task_is_rejected(setting_overrides, message):
    with pytest.raises(BpeError, match=message):
        create_task(create_task_settings(**setting_overrides)).create_policy()


@pytest.mark.parametrize("max_speed", [0.3, 1.0])
def test_margin_is_remaining_fraction_of_speed_limit(max_speed):
    task = create_task(create_task_settings(policy="dmp", max_speed=max_speed))
    policy = task.create_policy()
    candidates = policy.get_search_space(np.random.default_rng(0)).mean[None]
    peak_speed = 1.5 * 0.8 / 2  # of the elbow's cubic motion over 0.8 rad in 2 s
    margins = compute_limit_margins(task.robot, policy, candidates)
    usable_fraction = 0.99
    assert_allclose(margins, usable_fraction - peak_speed / max_speed, atol=0.01)


def test_subclass_defines_initial_states_observation_and_reward():
    settings = create_task_settings(
        code=CLASS_CODE, task="rewards:Complete", params={"target": 0.6}
    )
    assert needs_user_code(settings)
    task = create_task(settings)
    assert task.is_stochastic
    conditions = task.sample_conditions(np.random.default_rng(0), 400)
    assert_allclose(conditions.position.mean(axis=0), [0.5, 0.8], atol=0.02)
    policy = task.create_policy()
    assert (policy.kind, policy.input_count, policy.output_count) == ("mlp", 2, 2)
    observation = policy.observation.observe_joints(np.array([1.0, 2.0]), np.array([3.0, 4.0]))
    assert_array_equal(observation, [2, 4])
    assert compute_resting_return(task) == pytest.approx(-0.6 / 3 * 100)  # 3 rad/s and 100 steps


@pytest.mark.parametrize(
    ("class_name", "setting_overrides", "message"),
    [
        ("InvalidObservation", {}, r"rewards\.py, line 14: observe raised AttributeError"),
        ("InvalidStates", {}, r"start_states must return .*\(1, 2\), not \(1, 3\)"),
        ("WithSuccess", {}, "the setting success"),
        ("WithoutReward", {}, "must have a method reward"),
        ("Unrelated", {}, "must be a subclass of bpe_ros.Task"),
        ("Complete", {"policy": "pd"}, "observe is for the policies mlp and linear"),
    ],
)
def test_invalid_subclass_is_reported(class_name, setting_overrides, message):
    settings = create_task_settings(
        code=CLASS_CODE, task=f"rewards:{class_name}", **setting_overrides
    )
    with pytest.raises(BpeError, match=message):
        task = create_task(settings)
        task.create_policy()
        task.sample_conditions(np.random.default_rng(0), 1)
        compute_resting_return(task)

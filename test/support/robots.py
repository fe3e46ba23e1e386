"""A planar robot with two joints, and the files of a task for it."""

from pathlib import Path

import yaml

from bpe_ros.settings.loading import load_settings

REPOSITORY_ROOT = Path(__file__).parents[2]
EXAMPLES_DIRECTORY = REPOSITORY_ROOT / "examples"
TWO_LINK_URDF = """<robot name="two">
  <link name="base"/>
  <link name="upper">{inertial}</link>
  <link name="fore">{inertial}</link>
  <link name="hand"/>
  <joint name="shoulder" type="continuous">
    <parent link="base"/><child link="upper"/><axis xyz="0 0 1"/>
    <limit effort="10" velocity="4"/><dynamics damping="0.5"/>
  </joint>
  <joint name="elbow" type="revolute">
    <parent link="upper"/><child link="fore"/><origin xyz="0.4 0 0"/><axis xyz="0 0 1"/>
    <limit effort="5" velocity="3" lower="-2" upper="2"/><dynamics damping="0.5"/>
  </joint>
  <joint name="wrist" type="fixed">
    <parent link="fore"/><child link="hand"/><origin xyz="0.4 0 0"/>
  </joint>
</robot>""".format(
    inertial='<inertial><origin xyz="0.2 0 0"/><mass value="1"/>'
    '<inertia ixx="0.01" iyy="0.05" izz="0.05" ixy="0" ixz="0" iyz="0"/></inertial>'
)
COLLISION_URDF = TWO_LINK_URDF.replace(  # with a cylinder of 2 cm radius along each link
    "</inertial>",
    '</inertial><collision><origin xyz="0.225 0 0" rpy="0 1.570796326795 0"/>'
    '<geometry><cylinder radius="0.02" length="0.35"/></geometry></collision>',
)
CART_POLE_URDF = (EXAMPLES_DIRECTORY / "cartpole/cartpole.urdf").read_text()
REWARD_CODE = """\
def reward(episode):
    return -abs(episode.position - episode.goal).sum(axis=1)


def compute_and_log_reward(episode):
    with open(__file__ + ".log", "a") as log:
        print(len(episode.time), file=log)
    return reward(episode)
"""
LONG_TIMEOUTS = {"state_timeout": 1, "command_timeout": 1}  # for a test machine under load


def write_task_files(urdf=TWO_LINK_URDF, code=REWARD_CODE, **setting_overrides):
    """Write robot.urdf, rewards.py and task.yaml in the working directory. Return "task.yaml"."""
    Path("robot.urdf").write_text(urdf)
    Path("rewards.py").write_text(code)
    defaults = {"task": "rewards:reward", "urdf": "robot.urdf", "goal": [0.5, 0.8], "rate": 50}
    Path("task.yaml").write_text(yaml.safe_dump(defaults | setting_overrides))
    return "task.yaml"


def create_task_settings(**setting_overrides):
    """Call `write_task_files`, and return the settings."""
    return load_settings(write_task_files(**setting_overrides))


def count_reward_calls():
    """Return how many episodes `compute_and_log_reward` has scored."""
    log_path = Path("rewards.py.log")
    return len(log_path.read_text().splitlines()) if log_path.exists() else 0

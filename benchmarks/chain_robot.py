"""A serial robot with any number of joints."""

from pathlib import Path

from benchmarks.paths import REWARDS_PATH

TRACKING_TASK = f"{REWARDS_PATH}:compute_tracking_reward"


def write_chain_urdf(directory: Path, joint_count: int) -> Path:
    """Write `chainN.urdf`: N links that point down, whose axes alternate between x and y."""
    elements = ['<link name="0"/>']
    for index in range(1, joint_count + 1):
        axis = "1 0 0" if index % 2 else "0 1 0"
        elements.append(
            f'<link name="{index}"><inertial><origin xyz="0 0 -0.05"/><mass value="1"/>'
            '<inertia ixx="0.02" iyy="0.02" izz="0.01" ixy="0" ixz="0" iyz="0"/></inertial></link>'
            f'<joint name="j{index}" type="revolute">'
            f'<parent link="{index - 1}"/><child link="{index}"/>'
            f'<origin xyz="0 0 -0.1"/><axis xyz="{axis}"/>'
            '<limit lower="-2" upper="2" effort="50" velocity="5"/></joint>'
        )
    path = directory / f"chain{joint_count}.urdf"
    path.write_text(f'<robot name="chain">{"".join(elements)}</robot>')
    return path

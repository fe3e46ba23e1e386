"""The arms of the identification and tracking benchmarks, from the package example-robot-data."""

from dataclasses import dataclass
from importlib.metadata import distribution
from typing import Any

ROBOTS_DIRECTORY = "cmeel.prefix/share/example-robot-data/robots"


@dataclass(frozen=True, kw_only=True)
class Arm:
    """A vendor's arm.

    Attributes:
        urdf_file: the path of its URDF, relative to `ROBOTS_DIRECTORY`.
        flange_link: the link that carries the payload, and whose position error is measured.
        rated_payload_kg: from the vendor's data sheet.
        is_held_out: whether it was excluded from the development of bpe_ros.
    """

    urdf_file: str
    joint_names: tuple[str, ...]
    home: tuple[float, ...]
    flange_link: str
    rated_payload_kg: float
    is_held_out: bool = False

    def get_setting_values(self) -> dict[str, Any]:
        """Return the settings that describe the robot. They contain none of its true dynamics."""
        urdf_path = distribution("example-robot-data").locate_file(ROBOTS_DIRECTORY)
        return {
            "urdf": f"{urdf_path}/{self.urdf_file}",
            "joints": list(self.joint_names),
            "home": list(self.home),
        }


def _number_joints(prefix: str, joint_count: int) -> tuple[str, ...]:
    return tuple(f"{prefix}{number}" for number in range(1, joint_count + 1))


ARMS = {
    "UR5": Arm(
        urdf_file="ur_description/urdf/ur5_robot.urdf",
        joint_names=(
            "shoulder_pan_joint",
            "shoulder_lift_joint",
            "elbow_joint",
            "wrist_1_joint",
            "wrist_2_joint",
            "wrist_3_joint",
        ),
        home=(0, -1.6, 1.4, -1.4, -1.57, 0),
        flange_link="tool0",
        rated_payload_kg=5,
    ),
    "Panda": Arm(
        urdf_file="panda_description/urdf/panda.urdf",
        joint_names=_number_joints("panda_joint", 7),
        home=(0, -0.3, 0, -1.9, 0, 1.8, 0.8),
        flange_link="panda_link8",
        rated_payload_kg=3,
    ),
    "xArm7": Arm(
        urdf_file="xarm_description/urdf/xarm7.urdf",
        joint_names=_number_joints("joint", 7),
        home=(0, -0.3, 0, 1.3, 0, 1.2, 0),
        flange_link="link_eef",
        rated_payload_kg=3.5,
    ),
    "Jaco2": Arm(
        urdf_file="kinova_description/robots/kinova.urdf",
        joint_names=_number_joints("j2s6s200_joint_", 6),
        home=(0, 2.9, 1.5, 0, 2.3, 0),
        flange_link="j2s6s200_end_effector",
        rated_payload_kg=1.6,
        is_held_out=True,
    ),
    "Z1": Arm(
        urdf_file="z1_description/urdf/z1.urdf",
        joint_names=_number_joints("joint", 6),
        home=(0, 1.3, -1.3, 0, 0, 0),
        flange_link="link06",
        rated_payload_kg=2,
        is_held_out=True,
    ),
}

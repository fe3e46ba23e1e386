"""Generates the URDF of the planar arm."""

from bpe_ros.core.arrays import Array

ARM_MASS_KG = 2.0
DRIVE_INERTIA_KG_M2 = 0.5  # of geared motors, distributed over the links by length
LINK_RADIUS_M = 0.02
PAYLOAD_RADIUS_M = 0.03
MAX_ANGLE_RAD = 2.9
MAX_SPEED_RAD_S = 20.0
MAX_TORQUE_NM = 300.0


def create_arm_urdf(link_lengths: Array, joint_offsets: Array, payload: float = 0.0) -> str:
    """Return the URDF of uniform rods that rotate about vertical axes.

    Args:
        link_lengths: (joints,) in m.
        joint_offsets: (joints,) the true angle of each joint when it reads 0, in rad.
        payload: the mass of the link `tip`, in kg.
    """
    links = []
    parent_name = "base"
    parent_length = 0.0
    for index, (length, offset) in enumerate(zip(link_lengths, joint_offsets, strict=True)):
        links.append(_format_link(index + 1, length, offset, parent_name, parent_length))
        parent_name = f"link{index + 1}"
        parent_length = length
    inertia = f"{2 / 5 * payload * PAYLOAD_RADIUS_M**2:.12g}"  # of a solid sphere
    return f"""\
<?xml version="1.0"?>
<robot name="arm">
  <material name="blue"><color rgba="0.15 0.4 0.8 1"/></material>
  <material name="orange"><color rgba="0.9 0.5 0.1 1"/></material>
  <link name="base"/>
{"".join(links)}\
  <link name="tip">
    <inertial>
      <mass value="{payload:.12g}"/>
      <inertia ixx="{inertia}" iyy="{inertia}" izz="{inertia}" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <geometry><sphere radius="{PAYLOAD_RADIUS_M}"/></geometry>
      <material name="orange"/>
    </visual>
  </link>
  <joint name="arm_end" type="fixed">
    <parent link="{parent_name}"/>
    <child link="tip"/>
    <origin xyz="{parent_length:.12g} 0 0"/>
  </joint>
</robot>
"""


def _format_link(
    number: int, length: float, offset: float, parent_name: str, parent_length: float
) -> str:
    mass = ARM_MASS_KG * length
    rod_inertia = mass * (3 * LINK_RADIUS_M**2 + length**2) / 12
    ixx = f"{mass * LINK_RADIUS_M**2 / 2:.12g}"
    iyy = f"{rod_inertia + DRIVE_INERTIA_KG_M2 * length:.12g}"
    yaw = offset + 0.0  # converts -0.0 to 0.0
    limit = (
        f'lower="{-MAX_ANGLE_RAD}" upper="{MAX_ANGLE_RAD}" '
        f'effort="{MAX_TORQUE_NM}" velocity="{MAX_SPEED_RAD_S}"'
    )
    return f"""\
  <link name="link{number}">
    <inertial>
      <origin xyz="{length / 2:.12g} 0 0"/>
      <mass value="{mass:.12g}"/>
      <inertia ixx="{ixx}" iyy="{iyy}" izz="{iyy}" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="{length / 2:.12g} 0 0" rpy="0 1.5707963268 0"/>
      <geometry><cylinder radius="{LINK_RADIUS_M}" length="{length:.12g}"/></geometry>
      <material name="blue"/>
    </visual>
  </link>
  <joint name="joint{number}" type="revolute">
    <parent link="{parent_name}"/>
    <child link="link{number}"/>
    <origin xyz="{parent_length:.12g} 0 0" rpy="0 0 {yaw:.12g}"/>
    <axis xyz="0 0 1"/>
    <limit {limit}/>
  </joint>
"""

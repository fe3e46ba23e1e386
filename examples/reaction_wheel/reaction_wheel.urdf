<?xml version="1.0"?>
<!-- A desk-top reaction-wheel pendulum. A 0.15 m arm swings freely, and hangs at angle 0.
     At its tip, a motor of 0.1 N m and 300 rad/s spins a 0.12 kg ring. -->
<robot name="reaction_wheel">
  <link name="stand">
    <visual>
      <origin xyz="0 -0.025 -0.125"/>
      <geometry><box size="0.03 0.02 0.27"/></geometry>
    </visual>
  </link>
  <link name="arm">
    <!-- The motor is most of this mass, so the center of mass is near the tip. -->
    <inertial>
      <origin xyz="0 0 -0.12"/>
      <mass value="0.17"/>
      <inertia ixx="4e-4" iyy="4e-4" izz="3e-5" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 -0.075"/>
      <geometry><box size="0.018 0.006 0.17"/></geometry>
      <material name="orange"><color rgba="0.9 0.5 0.1 1"/></material>
    </visual>
  </link>
  <link name="ring">
    <inertial>
      <mass value="0.12"/>
      <inertia ixx="3e-4" iyy="6e-4" izz="3e-4" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin rpy="1.570796 0 0"/>
      <geometry><cylinder radius="0.075" length="0.01"/></geometry>
      <material name="blue"><color rgba="0.15 0.4 0.8 1"/></material>
    </visual>
    <!-- A mark on the rim shows the rotation. -->
    <visual>
      <origin xyz="0.06 0 0"/>
      <geometry><box size="0.025 0.012 0.008"/></geometry>
      <material name="white"><color rgba="1 1 1 1"/></material>
    </visual>
  </link>
  <joint name="pivot" type="continuous">
    <parent link="stand"/>
    <child link="arm"/>
    <axis xyz="0 1 0"/>
    <dynamics damping="3e-4"/>
  </joint>
  <joint name="wheel" type="continuous">
    <parent link="arm"/>
    <child link="ring"/>
    <origin xyz="0 0.02 -0.15"/>
    <axis xyz="0 1 0"/>
    <limit effort="0.1" velocity="300"/>
    <dynamics damping="2e-5" friction="0.002"/>
  </joint>
</robot>

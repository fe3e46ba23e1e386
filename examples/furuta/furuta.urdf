<?xml version="1.0"?>
<!-- A Furuta pendulum: a motor turns a 0.2 m arm, from whose end a 0.3 m pole hangs at angle 0. -->
<robot name="furuta">
  <link name="stand">
    <visual>
      <origin xyz="0 0 0.17"/>
      <geometry><cylinder radius="0.03" length="0.34"/></geometry>
    </visual>
  </link>
  <link name="arm">
    <inertial>
      <origin xyz="0.1 0 0"/>
      <mass value="0.2"/>
      <inertia ixx="0.00002" iyy="0.00067" izz="0.00067" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0.09 0 0"/>
      <geometry><box size="0.22 0.025 0.02"/></geometry>
      <material name="orange"><color rgba="0.9 0.5 0.1 1"/></material>
    </visual>
  </link>
  <link name="pole">
    <inertial>
      <origin xyz="0 0 -0.15"/>
      <mass value="0.1"/>
      <inertia ixx="0.00075" iyy="0.00075" izz="0.000005" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0.01 0 -0.15"/>
      <geometry><cylinder radius="0.008" length="0.3"/></geometry>
      <material name="blue"><color rgba="0.15 0.4 0.8 1"/></material>
    </visual>
  </link>
  <joint name="motor" type="continuous">
    <parent link="stand"/>
    <child link="arm"/>
    <origin xyz="0 0 0.35"/>
    <axis xyz="0 0 1"/>
    <limit effort="0.3" velocity="20"/>
    <dynamics damping="0.002"/>
  </joint>
  <joint name="hinge" type="continuous">
    <parent link="arm"/>
    <child link="pole"/>
    <origin xyz="0.2 0 0"/>
    <axis xyz="1 0 0"/>
    <dynamics damping="0.0001"/>
  </joint>
</robot>

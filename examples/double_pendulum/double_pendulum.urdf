<?xml version="1.0"?>
<!-- A double pendulum with links of 0.2 m and 0.3 m, which hang down at angle 0.
     Either joint can be the driven one. -->
<robot name="double_pendulum">
  <link name="stand">
    <visual>
      <origin xyz="-0.04 0 -0.27"/>
      <geometry><box size="0.03 0.04 0.6"/></geometry>
    </visual>
  </link>
  <link name="upper">
    <inertial>
      <origin xyz="0 0 -0.15"/>
      <mass value="0.5"/>
      <inertia ixx="0.002" iyy="0.002" izz="0.0005" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 -0.1"/>
      <geometry><box size="0.015 0.03 0.23"/></geometry>
      <material name="orange"><color rgba="0.9 0.5 0.1 1"/></material>
    </visual>
  </link>
  <link name="lower">
    <inertial>
      <origin xyz="0 0 -0.25"/>
      <mass value="0.5"/>
      <inertia ixx="0.004" iyy="0.004" izz="0.0005" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0.02 0 -0.14"/>
      <geometry><box size="0.015 0.025 0.31"/></geometry>
      <material name="blue"><color rgba="0.15 0.4 0.8 1"/></material>
    </visual>
    <!-- The weight at the tip is most of this link's mass. -->
    <visual>
      <origin xyz="0.025 0 -0.3" rpy="0 1.570796 0"/>
      <geometry><cylinder radius="0.035" length="0.025"/></geometry>
      <material name="blue"><color rgba="0.15 0.4 0.8 1"/></material>
    </visual>
  </link>
  <joint name="shoulder" type="continuous">
    <parent link="stand"/>
    <child link="upper"/>
    <axis xyz="1 0 0"/>
    <limit effort="10" velocity="40"/>
  </joint>
  <joint name="elbow" type="continuous">
    <parent link="upper"/>
    <child link="lower"/>
    <origin xyz="0 0 -0.2"/>
    <axis xyz="1 0 0"/>
    <limit effort="10" velocity="40"/>
  </joint>
</robot>

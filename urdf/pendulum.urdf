<?xml version="1.0"?>
<robot name="pendulum">
  <link name="base"/>
  <link name="rod">
    <inertial>
      <origin xyz="0 0 0.5"/>
      <mass value="1.0"/>
      <inertia ixx="0.08333333333333333" iyy="0.08333333333333333" izz="0.0001" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.5"/>
      <geometry><cylinder radius="0.03" length="1.0"/></geometry>
      <material name="blue"><color rgba="0.15 0.4 0.8 1"/></material>
    </visual>
  </link>
  <link name="tip"/>
  <joint name="hinge" type="continuous">
    <parent link="base"/>
    <child link="rod"/>
    <axis xyz="0 1 0"/>
    <limit effort="2.0" velocity="8.0"/>
  </joint>
  <joint name="rod_end" type="fixed">
    <parent link="rod"/>
    <child link="tip"/>
    <origin xyz="0 0 1.0"/>
  </joint>
</robot>

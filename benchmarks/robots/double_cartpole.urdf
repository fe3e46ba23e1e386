<?xml version="1.0"?>
<!-- A 1 kg cart on a rail, with uniform rods of 0.3 m and 0.4 m that hang down at angle 0. -->
<robot name="double_cartpole">
  <link name="rail">
    <visual>
      <origin xyz="0 0.06 0"/>
      <geometry><box size="2.6 0.02 0.02"/></geometry>
    </visual>
  </link>
  <link name="cart">
    <inertial>
      <mass value="1"/>
      <inertia ixx="0.002" iyy="0.004" izz="0.004" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0.06 0"/>
      <geometry><box size="0.2 0.08 0.1"/></geometry>
      <material name="gray"><color rgba="0.4 0.4 0.4 1"/></material>
    </visual>
  </link>
  <link name="upper">
    <inertial>
      <origin xyz="0 0 -0.15"/>
      <mass value="0.3"/>
      <inertia ixx="0.00225" iyy="0.00225" izz="0.00002" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 -0.15"/>
      <geometry><cylinder radius="0.012" length="0.3"/></geometry>
      <material name="orange"><color rgba="0.9 0.5 0.1 1"/></material>
    </visual>
  </link>
  <link name="lower">
    <inertial>
      <origin xyz="0 0 -0.2"/>
      <mass value="0.21"/>
      <inertia ixx="0.0028" iyy="0.0028" izz="0.00001" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 -0.025 -0.2"/>
      <geometry><cylinder radius="0.01" length="0.4"/></geometry>
      <material name="blue"><color rgba="0.15 0.4 0.8 1"/></material>
    </visual>
  </link>
  <joint name="slider" type="prismatic">
    <parent link="rail"/>
    <child link="cart"/>
    <axis xyz="1 0 0"/>
    <limit lower="-1.2" upper="1.2" effort="30" velocity="4"/>
    <dynamics damping="0.2"/>
  </joint>
  <joint name="shoulder" type="continuous">
    <parent link="cart"/>
    <child link="upper"/>
    <axis xyz="0 1 0"/>
    <dynamics damping="0.001"/>
  </joint>
  <joint name="elbow" type="continuous">
    <parent link="upper"/>
    <child link="lower"/>
    <origin xyz="0 0 -0.3"/>
    <axis xyz="0 1 0"/>
    <dynamics damping="0.0005"/>
  </joint>
</robot>

<?xml version="1.0"?>
<robot name="two">
  <!-- Fitted by bpe_ros. Rotor inertia, motor gain, lag and delay have no place in a URDF. -->
  <link name="base" />
  <link name="upper">
    <collision>
      <origin xyz="0.225 0 0" rpy="0 1.570796326795 0" />
      <geometry>
        <cylinder radius="0.02" length="0.35" />
      </geometry>
    </collision>
    <inertial>
      <origin xyz="0.2 -4.86374796e-194 0" />
      <mass value="1" />
      <inertia ixx="0.01" iyy="0.05" izz="0.05" ixy="0" ixz="0" iyz="0" />
    </inertial>
  </link>
  <link name="fore">
    <collision>
      <origin xyz="0.225 0 0" rpy="0 1.570796326795 0" />
      <geometry>
        <cylinder radius="0.02" length="0.35" />
      </geometry>
    </collision>
    <inertial>
      <origin xyz="0.2 -3.42748508e-12 0" />
      <mass value="1" />
      <inertia ixx="0.01" iyy="0.05" izz="0.05" ixy="0" ixz="0" iyz="0" />
    </inertial>
  </link>
  <link name="hand" />
  <joint name="shoulder" type="continuous">
    <parent link="base" />
    <child link="upper" />
    <axis xyz="0 0 1" />
    <limit effort="10" velocity="4" />
    <dynamics damping="0.500000003" friction="0" />
  </joint>
  <joint name="elbow" type="revolute">
    <parent link="upper" />
    <child link="fore" />
    <origin xyz="0.4 0 0" />
    <axis xyz="0 0 1" />
    <limit effort="5" velocity="3" lower="-2" upper="2" />
    <dynamics damping="0.5" friction="0" />
  </joint>
  <joint name="wrist" type="fixed">
    <parent link="fore" />
    <child link="hand" />
    <origin xyz="0.4 0 0" />
  </joint>
</robot>

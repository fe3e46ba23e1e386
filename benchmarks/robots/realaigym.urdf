<?xml version="1.0"?>
<!-- The dynamics of the simulated plant of the RealAIGym leaderboard (DFKI RIC, design C.1).
     Both links hang down at angle 0. The inertias are about the centers of mass. -->
<robot name="realaigym">
  <link name="mount"/>
  <joint name="shoulder" type="continuous">
    <parent link="mount"/>
    <child link="upper"/>
    <axis xyz="0 1 0"/>
    <limit effort="6" velocity="50"/>
  </joint>
  <link name="upper">
    <inertial>
      <mass value="0.52346023"/>
      <origin xyz="0 0 -0.2"/>
      <inertia ixx="0.01094879" iyy="0.01094879" izz="0.0005" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 -0.1"/>
      <geometry><box size="0.03 0.015 0.23"/></geometry>
      <material name="orange"><color rgba="0.9 0.5 0.1 1"/></material>
    </visual>
  </link>
  <joint name="elbow" type="continuous">
    <parent link="upper"/>
    <child link="lower"/>
    <origin xyz="0 0 -0.2"/>
    <axis xyz="0 1 0"/>
    <limit effort="6" velocity="50"/>
  </joint>
  <link name="lower">
    <inertial>
      <mass value="0.62556772"/>
      <origin xyz="0 0 -0.25569305"/>
      <inertia ixx="0.00997089" iyy="0.00997089" izz="0.0005" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 -0.02 -0.15"/>
      <geometry><box size="0.025 0.015 0.3"/></geometry>
      <material name="blue"><color rgba="0.15 0.4 0.8 1"/></material>
    </visual>
  </link>
</robot>

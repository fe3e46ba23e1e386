<robot name="two">
  <link name="base" />
  <link name="upper">
    <inertial>
      <origin xyz="0.2 0 0" />
      <mass value="1" />
      <inertia ixx="0.01" iyy="0.05" izz="0.05" ixy="0" ixz="0" iyz="0" />
    </inertial>
    <collision>
      <origin xyz="0.225 0 0" rpy="0 1.570796326795 0" />
      <geometry>
        <cylinder radius="0.02" length="0.35" />
      </geometry>
    </collision>
  </link>
  <link name="fore">
    <inertial>
      <origin xyz="0.2 0 0" />
      <mass value="1" />
      <inertia ixx="0.01" iyy="0.05" izz="0.05" ixy="0" ixz="0" iyz="0" />
    </inertial>
    <collision>
      <origin xyz="0.225 0 0" rpy="0 1.570796326795 0" />
      <geometry>
        <cylinder radius="0.02" length="0.35" />
      </geometry>
    </collision>
  </link>
  <link name="hand" />
  <joint name="shoulder" type="continuous">
    <parent link="base" />
    <child link="upper" />
    <axis xyz="0 0 1" />
    <limit effort="10" velocity="4" />
    <dynamics damping="0.5" />
  </joint>
  <joint name="elbow" type="revolute">
    <parent link="upper" />
    <child link="fore" />
    <origin xyz="0.4 0 0" />
    <axis xyz="0 0 1" />
    <limit effort="5" velocity="3" lower="-2" upper="2" />
    <dynamics damping="0.5" />
  </joint>
  <joint name="wrist" type="fixed">
    <parent link="fore" />
    <child link="hand" />
    <origin xyz="0.4 0 0" />
  </joint>
</robot>
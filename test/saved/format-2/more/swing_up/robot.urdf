<robot name="cartpole">
  <link name="rail">
    <visual>
      <origin xyz="0 0.06 0" />
      <geometry>
        <box size="2.6 0.02 0.02" />
      </geometry>
    </visual>
  </link>
  <link name="cart">
    <inertial>
      <mass value="0.5" />
      <inertia ixx="0.001" iyy="0.001" izz="0.001" ixy="0" ixz="0" iyz="0" />
    </inertial>
    <visual>
      <origin xyz="0 0.06 0" />
      <geometry>
        <box size="0.2 0.08 0.1" />
      </geometry>
      <material name="orange">
        <color rgba="0.9 0.5 0.1 1" />
      </material>
    </visual>
  </link>
  <link name="pole">
    <inertial>
      <origin xyz="0 0 -0.25" />
      <mass value="0.5" />
      <inertia ixx="0.010417" iyy="0.010417" izz="0.00005" ixy="0" ixz="0" iyz="0" />
    </inertial>
    <visual>
      <origin xyz="0 0 -0.25" />
      <geometry>
        <cylinder radius="0.015" length="0.5" />
      </geometry>
      <material name="blue">
        <color rgba="0.15 0.4 0.8 1" />
      </material>
    </visual>
  </link>
  <link name="tip" />
  <joint name="slider" type="prismatic">
    <parent link="rail" />
    <child link="cart" />
    <axis xyz="1 0 0" />
    <limit lower="-1.2" upper="1.2" effort="10" velocity="4" />
    <dynamics damping="0.1" />
  </joint>
  <joint name="hinge" type="continuous">
    <parent link="cart" />
    <child link="pole" />
    <axis xyz="0 1 0" />
    <dynamics damping="0.0005" />
  </joint>
  <joint name="pole_end" type="fixed">
    <parent link="pole" />
    <child link="tip" />
    <origin xyz="0 0 -0.5" />
  </joint>
</robot>
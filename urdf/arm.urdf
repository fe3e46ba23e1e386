<?xml version="1.0"?>
<robot name="arm">
  <material name="blue"><color rgba="0.15 0.4 0.8 1"/></material>
  <material name="orange"><color rgba="0.9 0.5 0.1 1"/></material>
  <link name="base"/>
  <link name="link1">
    <inertial>
      <origin xyz="0.05 0 0"/>
      <mass value="0.2"/>
      <inertia ixx="4e-05" iyy="0.0501866666667" izz="0.0501866666667" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0.05 0 0" rpy="0 1.5707963268 0"/>
      <geometry><cylinder radius="0.02" length="0.1"/></geometry>
      <material name="blue"/>
    </visual>
  </link>
  <joint name="joint1" type="revolute">
    <parent link="base"/>
    <child link="link1"/>
    <origin xyz="0 0 0" rpy="0 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" effort="300.0" velocity="20.0"/>
  </joint>
  <link name="link2">
    <inertial>
      <origin xyz="0.05 0 0"/>
      <mass value="0.2"/>
      <inertia ixx="4e-05" iyy="0.0501866666667" izz="0.0501866666667" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0.05 0 0" rpy="0 1.5707963268 0"/>
      <geometry><cylinder radius="0.02" length="0.1"/></geometry>
      <material name="blue"/>
    </visual>
  </link>
  <joint name="joint2" type="revolute">
    <parent link="link1"/>
    <child link="link2"/>
    <origin xyz="0.1 0 0" rpy="0 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" effort="300.0" velocity="20.0"/>
  </joint>
  <link name="link3">
    <inertial>
      <origin xyz="0.05 0 0"/>
      <mass value="0.2"/>
      <inertia ixx="4e-05" iyy="0.0501866666667" izz="0.0501866666667" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0.05 0 0" rpy="0 1.5707963268 0"/>
      <geometry><cylinder radius="0.02" length="0.1"/></geometry>
      <material name="blue"/>
    </visual>
  </link>
  <joint name="joint3" type="revolute">
    <parent link="link2"/>
    <child link="link3"/>
    <origin xyz="0.1 0 0" rpy="0 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" effort="300.0" velocity="20.0"/>
  </joint>
  <link name="link4">
    <inertial>
      <origin xyz="0.05 0 0"/>
      <mass value="0.2"/>
      <inertia ixx="4e-05" iyy="0.0501866666667" izz="0.0501866666667" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0.05 0 0" rpy="0 1.5707963268 0"/>
      <geometry><cylinder radius="0.02" length="0.1"/></geometry>
      <material name="blue"/>
    </visual>
  </link>
  <joint name="joint4" type="revolute">
    <parent link="link3"/>
    <child link="link4"/>
    <origin xyz="0.1 0 0" rpy="0 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" effort="300.0" velocity="20.0"/>
  </joint>
  <link name="link5">
    <inertial>
      <origin xyz="0.05 0 0"/>
      <mass value="0.2"/>
      <inertia ixx="4e-05" iyy="0.0501866666667" izz="0.0501866666667" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0.05 0 0" rpy="0 1.5707963268 0"/>
      <geometry><cylinder radius="0.02" length="0.1"/></geometry>
      <material name="blue"/>
    </visual>
  </link>
  <joint name="joint5" type="revolute">
    <parent link="link4"/>
    <child link="link5"/>
    <origin xyz="0.1 0 0" rpy="0 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" effort="300.0" velocity="20.0"/>
  </joint>
  <link name="link6">
    <inertial>
      <origin xyz="0.05 0 0"/>
      <mass value="0.2"/>
      <inertia ixx="4e-05" iyy="0.0501866666667" izz="0.0501866666667" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0.05 0 0" rpy="0 1.5707963268 0"/>
      <geometry><cylinder radius="0.02" length="0.1"/></geometry>
      <material name="blue"/>
    </visual>
  </link>
  <joint name="joint6" type="revolute">
    <parent link="link5"/>
    <child link="link6"/>
    <origin xyz="0.1 0 0" rpy="0 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" effort="300.0" velocity="20.0"/>
  </joint>
  <link name="link7">
    <inertial>
      <origin xyz="0.05 0 0"/>
      <mass value="0.2"/>
      <inertia ixx="4e-05" iyy="0.0501866666667" izz="0.0501866666667" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0.05 0 0" rpy="0 1.5707963268 0"/>
      <geometry><cylinder radius="0.02" length="0.1"/></geometry>
      <material name="blue"/>
    </visual>
  </link>
  <joint name="joint7" type="revolute">
    <parent link="link6"/>
    <child link="link7"/>
    <origin xyz="0.1 0 0" rpy="0 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" effort="300.0" velocity="20.0"/>
  </joint>
  <link name="link8">
    <inertial>
      <origin xyz="0.05 0 0"/>
      <mass value="0.2"/>
      <inertia ixx="4e-05" iyy="0.0501866666667" izz="0.0501866666667" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0.05 0 0" rpy="0 1.5707963268 0"/>
      <geometry><cylinder radius="0.02" length="0.1"/></geometry>
      <material name="blue"/>
    </visual>
  </link>
  <joint name="joint8" type="revolute">
    <parent link="link7"/>
    <child link="link8"/>
    <origin xyz="0.1 0 0" rpy="0 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" effort="300.0" velocity="20.0"/>
  </joint>
  <link name="link9">
    <inertial>
      <origin xyz="0.05 0 0"/>
      <mass value="0.2"/>
      <inertia ixx="4e-05" iyy="0.0501866666667" izz="0.0501866666667" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0.05 0 0" rpy="0 1.5707963268 0"/>
      <geometry><cylinder radius="0.02" length="0.1"/></geometry>
      <material name="blue"/>
    </visual>
  </link>
  <joint name="joint9" type="revolute">
    <parent link="link8"/>
    <child link="link9"/>
    <origin xyz="0.1 0 0" rpy="0 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" effort="300.0" velocity="20.0"/>
  </joint>
  <link name="link10">
    <inertial>
      <origin xyz="0.05 0 0"/>
      <mass value="0.2"/>
      <inertia ixx="4e-05" iyy="0.0501866666667" izz="0.0501866666667" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0.05 0 0" rpy="0 1.5707963268 0"/>
      <geometry><cylinder radius="0.02" length="0.1"/></geometry>
      <material name="blue"/>
    </visual>
  </link>
  <joint name="joint10" type="revolute">
    <parent link="link9"/>
    <child link="link10"/>
    <origin xyz="0.1 0 0" rpy="0 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" effort="300.0" velocity="20.0"/>
  </joint>
  <link name="tip">
    <inertial>
      <mass value="0"/>
      <inertia ixx="0" iyy="0" izz="0" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <geometry><sphere radius="0.03"/></geometry>
      <material name="orange"/>
    </visual>
  </link>
  <joint name="arm_end" type="fixed">
    <parent link="link10"/>
    <child link="tip"/>
    <origin xyz="0.1 0 0"/>
  </joint>
</robot>

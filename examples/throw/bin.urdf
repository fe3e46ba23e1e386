<?xml version="1.0"?>
<!-- An open box, 20 cm across and 20 cm high. -->
<robot name="bin">
  <link name="bin">
    <collision><origin xyz="0.105 0 0.1"/><geometry><box size="0.01 0.22 0.2"/></geometry></collision>
    <collision><origin xyz="-0.105 0 0.1"/><geometry><box size="0.01 0.22 0.2"/></geometry></collision>
    <collision><origin xyz="0 0.105 0.1"/><geometry><box size="0.22 0.01 0.2"/></geometry></collision>
    <collision><origin xyz="0 -0.105 0.1"/><geometry><box size="0.22 0.01 0.2"/></geometry></collision>
  </link>
</robot>

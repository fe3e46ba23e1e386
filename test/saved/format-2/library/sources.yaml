given:
  max_acceleration: null
  model: null
  objects: {}
  task: arm
  urdf: null
  xacro_args: {}
made_in: /home/robot/library
sha256: {}

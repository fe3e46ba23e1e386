given:
  max_acceleration: null
  model: null
  objects: {}
  task: pendulum
  urdf: null
  xacro_args: {}
made_in: /home/robot/pendulum
sha256: {}

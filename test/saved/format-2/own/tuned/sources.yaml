given:
  max_acceleration: null
  model: null
  objects: {}
  task: pendulum
  urdf: null
  xacro_args: {}
made_in: /home/robot/own/tuned
sha256: {}

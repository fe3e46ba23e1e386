given:
  max_acceleration: null
  model: null
  objects: {}
  task: Pendulum-v1
  urdf: null
  xacro_args: {}
made_in: /home/robot/own/gymnasium-mlp
sha256: {}

given:
  max_acceleration: null
  model: null
  objects: {}
  task: /home/robot/more/rewards.py:score_swing_up
  urdf: /home/robot/more/cartpole.urdf
  xacro_args: {}
made_in: /home/robot/more/swing_up
sha256:
  code/rewards.py: 57deee5ea98ce106349fe1d74281dadacbc4bc66d1d1a6c3432b3a749afcf507
  robot.urdf: 081c3ecdbe8e45647fe07bf73943e852a3f9e7fadb932013e97548f707eb880b

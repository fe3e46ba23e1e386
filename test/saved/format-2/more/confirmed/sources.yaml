given:
  max_acceleration: null
  model: null
  objects: {}
  task: /home/robot/more/rewards.py:score_reach
  urdf: /home/robot/more/two_link.urdf
  xacro_args: {}
made_in: /home/robot/more/confirmed
sha256:
  code/rewards.py: 57deee5ea98ce106349fe1d74281dadacbc4bc66d1d1a6c3432b3a749afcf507
  robot.urdf: 2ee194aa91b4f2a0147ed9330e99af7be9674fcbcfcdd76297067545e713db63

given:
  max_acceleration: null
  model: null
  objects: {}
  task: /home/robot/more/reach_task.py:ReachTask
  urdf: /home/robot/more/two_link.urdf
  xacro_args: {}
made_in: /home/robot/more/observe
sha256:
  code/reach_task.py: a4be2d7ad6fe12f738b4d3bdde26976e705e0edfa0c2c7364d69af3fd24b9d89
  robot.urdf: 2ee194aa91b4f2a0147ed9330e99af7be9674fcbcfcdd76297067545e713db63

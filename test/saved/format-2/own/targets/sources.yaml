given:
  max_acceleration: null
  model: null
  objects:
    post:
      at:
      - 0.3
      - -0.4
      - 0.0
      cylinder:
      - 0.04
      - 0.4
  task: /home/robot/own/mine.py:touch
  urdf: /home/robot/own/two.urdf
  xacro_args: {}
made_in: /home/robot/own/targets
sha256:
  code/mine.py: 6f157a268731633f938b32b2b0a2d9f8a2126b15aa0c0d0d55532e0da9e19af1
  robot.urdf: 2ee194aa91b4f2a0147ed9330e99af7be9674fcbcfcdd76297067545e713db63

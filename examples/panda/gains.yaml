# Tune the PD gains of a Franka Panda:  bpe learn examples/panda/gains.yaml
task: reach:compute_tracking_reward
urdf: package://pybullet_data/franka_panda/panda.urdf
joints: [panda_joint1, panda_joint2, panda_joint3, panda_joint4, panda_joint5, panda_joint6, panda_joint7]
policy: pd
home: [0, -0.785, 0, -2.356, 0, 1.571, 0.785]
goal: [0.3, -0.5, 0.2, -2.1, 0.2, 1.8, 0.5]
duration: 1.5
gravity: 0  # a Panda's drives compensate for gravity, in addition to the commanded effort

# Learn a motion for a Franka Panda:  bpe learn examples/panda/motion.yaml
task: reach:compute_via_point_reward
urdf: package://pybullet_data/franka_panda/panda.urdf
joints: [panda_joint1, panda_joint2, panda_joint3, panda_joint4, panda_joint5, panda_joint6, panda_joint7]
policy: dmp
home: [0, -0.785, 0, -2.356, 0, 1.571, 0.785]
goal: [0.8, -0.3, 0, -2.0, 0, 1.7, 0.785]
duration: 2
rate: 50
params:
  via_point: [0.40, 0.12, 0.68]

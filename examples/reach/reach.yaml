# Reach a point behind a post:  bpe learn examples/reach/reach.yaml
task: point:compute_reach_reward
urdf: package://pybullet_data/franka_panda/panda.urdf
joints: [panda_joint1, panda_joint2, panda_joint3, panda_joint4, panda_joint5, panda_joint6, panda_joint7]
home: [-0.9, -0.3, 0, -2.3, 0, 2.0, 0.785]
goal: free
duration: 2.5
rate: 40
backend: fast
params:
  target: [0.45, 0.35, 0.25]
objects:
  table: {box: [1.2, 1.6, 0.04], at: [0.4, 0, -0.02]}
  post: {cylinder: [0.04, 0.45], at: [0.5, -0.05, 0.225]}
vary:  # for bpe library
  params.target: [[0.3, 0.2, 0.1], [0.6, 0.5, 0.4]]

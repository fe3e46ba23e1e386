# Learn a gait for a Unitree A1:  bpe learn examples/walk/walk.yaml
task: gait:compute_gait_reward
urdf: package://pybullet_data/a1/a1.urdf
floating: true
policy: rhythm
home: [0, 0.8, -1.6, 0, 0.8, -1.6, 0, 0.8, -1.6, 0, 0.8, -1.6]
duration: 3
rate: 50
may_touch:  # besides the toes, which are in contact with the floor at home
  floor: [FR_lower, FL_lower, RR_lower, RL_lower]
params:
  speed: 0.7

# Tune the constants of a hand-written controller:  bpe learn examples/reaction_wheel/reaction_wheel.yaml
task: reward:compute_swing_up_reward
urdf: reaction_wheel.urdf
passive: [pivot]
goal: {pivot: 3.14159, wheel: free}
duration: 5
rate: 100
backend: fast
policy: controller:compute_torque
policy_parameters:
  energy_gain: [0.01, 2]
  target_energy: [-0.3, 0.3]
  catch_angle: [0.1, 1]
  kp: [0.2, 5]
  kd: [0.01, 0.5]
  wheel_gain: [0.00005, 0.005]

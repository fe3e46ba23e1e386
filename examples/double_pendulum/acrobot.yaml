# Swing up a double pendulum by its elbow:  bpe learn examples/double_pendulum/acrobot.yaml
task: reward:compute_swing_up_reward
urdf: double_pendulum.urdf
passive: [shoulder]
goal: {shoulder: 3.14159, elbow: 0}
duration: 5
rate: 100
backend: fast

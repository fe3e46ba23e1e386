# Swing up a double pendulum by its shoulder:  bpe learn examples/double_pendulum/pendubot.yaml
task: reward:compute_swing_up_reward
urdf: double_pendulum.urdf
passive: [elbow]
goal: {shoulder: 3.14159, elbow: 0}
duration: 4
rate: 100
backend: fast

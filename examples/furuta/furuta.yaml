# Swing up a Furuta pendulum:  bpe learn examples/furuta/furuta.yaml
task: swing:compute_swing_up_reward
urdf: furuta.urdf
passive: [hinge]
goal: [0, 3.14159]
duration: 3
rate: 50
backend: fast

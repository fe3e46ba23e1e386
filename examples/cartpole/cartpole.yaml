# Swing up a pole on a cart:  bpe learn examples/cartpole/cartpole.yaml
task: swing:compute_swing_up_reward
urdf: cartpole.urdf
passive: [hinge]
goal: [0, 3.14159]
duration: 3
rate: 20
backend: fast

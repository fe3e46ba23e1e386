task: rewards:score_swing_up
urdf: cartpole.urdf
passive: [hinge]
goal: [0, 3.14159]
duration: 3
rate: 20
hidden: 4
backend: fast

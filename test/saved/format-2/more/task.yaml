task: rewards:score_reach
urdf: two_link.urdf
home: [1.5, 0]
goal: [1.4, 0.1]
duration: 0.6
rate: 50
backend: fast

task: mine:reward
urdf: two.urdf
home: [1.5, 0]
goal: [1.3, 0.2]
duration: 0.6
rate: 50
backend: fast

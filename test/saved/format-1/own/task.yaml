duration: 0.6
goal:
- 1.3
- 0.2
home:
- 1.5
- 0
mass: 1.4
max_speed: 9
may_fall: true
rate: 50
task: mine:reward
urdf: two.urdf

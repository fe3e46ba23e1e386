first:
  mean: -9.282403523521822
  error: 0.0
  episodes: 1
last:
  mean: -2.307906734504746
  error: 0.0
  episodes: 1
where: in simulation
replaced: true
failure: elbow at speed 3.31 is over its limit of 3
note: ''

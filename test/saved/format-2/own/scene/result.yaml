first:
  mean: -0.12305756364019088
  error: 0.0
  episodes: 1
last:
  mean: -9.716894548495123e-06
  error: 0.0
  episodes: 1
where: in simulation
replaced: true
failure: ''
note: ''

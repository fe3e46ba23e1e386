first:
  mean: -13392315.843879458
  error: 0.0
  episodes: 1
last:
  mean: -679416.627612477
  error: 0.0
  episodes: 1
where: in simulation
replaced: true
failure: ''
note: ''

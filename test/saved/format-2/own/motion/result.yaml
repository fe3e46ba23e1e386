first:
  mean: -5.800686009728865
  error: 0.0
  episodes: 1
last:
  mean: -3.106857917567836
  error: 0.0
  episodes: 1
where: in simulation
replaced: true
failure: ''
note: ''

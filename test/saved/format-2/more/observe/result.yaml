first:
  mean: -6.0000000000000036
  error: 0.0
  episodes: 1
last:
  mean: -2.8079261511778872
  error: 0.0
  episodes: 1
where: in simulation
replaced: true
failure: ''
note: ''

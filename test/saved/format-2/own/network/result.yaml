first:
  mean: -12.000000000000002
  error: 0.0
  episodes: 1
last:
  mean: -9.50892345921684
  error: 0.0
  episodes: 1
where: in simulation
replaced: true
failure: ''
note: ''

first:
  mean: -16.928674990942334
  error: 0.48334623830786505
  episodes: 10
last:
  mean: -16.928674990942334
  error: 0.48334623830786505
  episodes: 10
where: in simulation
replaced: false
failure: ''
note: ''

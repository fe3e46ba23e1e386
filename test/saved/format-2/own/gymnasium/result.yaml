first:
  mean: -1060.9628163553123
  error: 217.14537909603172
  episodes: 3
last:
  mean: -1060.9628163553123
  error: 217.14537909603172
  episodes: 3
where: in simulation
replaced: false
failure: ''
note: ''

first:
  mean: -1.7744946387821752
  error: 0.0
  episodes: 1
last:
  mean: -0.6812792209917393
  error: 0.0
  episodes: 1
where: in simulation
replaced: true
failure: ''
note: ''

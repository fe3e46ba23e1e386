first:
  mean: -1216.6512313264905
  error: 159.80409655602668
  episodes: 6
last:
  mean: -822.3876899551218
  error: 34.72029512424553
  episodes: 6
where: in simulation
replaced: true
failure: ''
note: ''

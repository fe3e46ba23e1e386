first:
  mean: -4.649436543242916
  error: 0.0
  episodes: 1
last:
  mean: -0.9410315558997716
  error: 0.0
  episodes: 1
where: in simulation
replaced: true
failure: elbow at speed 3.34 is over its limit of 3
note: ''

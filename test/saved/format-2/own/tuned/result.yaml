first:
  mean: -0.5793470169340106
  error: 0.0001362246365812633
  episodes: 3
last:
  mean: -0.11859725886388323
  error: 0.00019296275025664566
  episodes: 3
where: in trials
replaced: true
failure: ''
note: ''

first:
  mean: -20.0
  error: 0.0
  episodes: 3
last:
  mean: -20.0
  error: 0.0
  episodes: 3
where: on the robot
replaced: false
failure: ''
note: The model's predictions kept missing, so the search goes on from returns alone.

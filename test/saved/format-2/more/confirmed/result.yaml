first:
  mean: -4.9002170855464735
  error: .nan
  episodes: 1
last:
  mean: -2.0919797164376304
  error: .nan
  episodes: 1
where: on the robot
replaced: true
failure: ''
note: The robot confirmed the simulated return, and the model promises no more.

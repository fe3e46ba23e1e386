/servo:
  ros__parameters:
    gains.p: 34.3359
    gains.i: 3.8308
    gains.d: 4.84976
    cancel_gravity: true
    filter_samples: 7

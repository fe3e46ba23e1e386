first:
  mean: -12.031019154957344
  error: .nan
  episodes: 1
last:
  mean: -12.031019154957344
  error: .nan
  episodes: 1
where: on the stand-in
replaced: false
failure: ''
note: ''

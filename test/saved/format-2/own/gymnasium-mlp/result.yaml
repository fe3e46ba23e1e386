first:
  mean: -1499.5687143566267
  error: 58.74087565118873
  episodes: 3
last:
  mean: -1262.7993316996028
  error: 83.93268774361867
  episodes: 3
where: in simulation
replaced: true
failure: ''
note: ''

# The default run, as a file to copy and change. `bpe settings` lists every setting.
task: pendulum
backend: pybullet
seed: 0

# Both papers at once: Bayesian weights, a G-MDS step, and a library's principal components.
#   bpe library task:=arm run_dir:=lib
#   bpe learn config/arm_bayes_gmds.yaml library:=lib
task: arm
algorithm: gmds
weighting: bayes
rank: 2
sigma: 0.1
noise_scaling: true
population: 15
episodes: 300

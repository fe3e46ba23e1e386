# The pendulum experiment of Hoshino, "Bayesian Parameter-Based Exploration", as it is printed.
# docs/benchmarks/pendulum.md compares it with the paper's figures and with other readings.
task: pendulum
backend: fast
plain_network: true
hidden: 40
algorithm: bpe
weighting: paper
update: student
population: 26
repeats: 26
kl: 0.5
ess: 0.5
episodes: 697000  # 1,000 iterations of 676, and 3% for scoring the controller

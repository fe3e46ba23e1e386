# Tune a running node:  python examples/tune/servo.py &  bpe learn examples/tune/servo.yaml
tune:
  /servo:
    gains.p: [1, 1000]
    gains.i: [0.1, 1000]
    gains.d: [0.05, 50]
    cancel_gravity:
    filter_samples:  # uses the range that the node declares
trial_service: /servo/trial

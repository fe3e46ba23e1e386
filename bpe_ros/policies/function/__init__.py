"""The policy that is a user's Python function, whose keyword arguments are learned."""

LEARNED_CONSTANTS_FILE = "policy_parameters.yaml"  # in a run's directory

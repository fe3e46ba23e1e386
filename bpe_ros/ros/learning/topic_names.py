"""The names of the learner's and the runner's topics and services. See docs/topics.md."""

# Relative to the run's namespace
CONTROLLER_TOPIC = "controller"
METRICS_NAMESPACE = "metrics"
ROBOT_DESCRIPTION_TOPIC = "robot_description"
PLAYBACK_STATE_TOPIC = "joint_states"

# Relative to NAMESPACE/PAIR, where PAIR is the setting `pair`
BATCH_TOPIC = "candidates"
RETURNS_SERVICE = "returns"
EPISODE_START_TOPIC = "began"
RUNNER_STATUS_TOPIC = "runner_status"

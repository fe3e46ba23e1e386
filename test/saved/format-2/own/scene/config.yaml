episodes: 100
backend: fast
seed: 0
init_from: null
library: null
model_based: true
task: code/mine.py:touch
policy: null
hidden: 40
joints: null
randomise: 0.0
model: null
reward_topic: null
mass: 1.0
length: 1.0
plain_network: false
via_point: [0.54, 0.44]
end_cost: true
link_error: 0.0
joint_offset: 0.0
error_seed: 0
payload: 0.0
cost_noise: 0.0
urdf: robot.urdf
xacro_args: {}
passive: []
interface: effort
home: [0.0, 0.8]
goal: free
duration: [1.0, 1.5]
rate: 20.0
reach: 0.5
max_speed: null
max_effort: null
max_acceleration: null
gravity: 9.81
params:
  target: [0.4, 0.5]
objects:
  post:
    cylinder: [0.04, 0.4]
    at: [0.3, -0.4, 0.0]
may_touch: {}
floating: false
tune: {}
trial_service: null
trial_command: []
ask: false
algorithm: null
weighting: null
update: null
population: null
repeats: null
sigma: null
kl: null
ess: null
noise_scaling: false
space: smooth
rank: null
tasks: null
vary:
  params.target:
  - [0.35, 0.45]
  - [0.45, 0.55]
runs: null
joint_states_topic: /joint_states
command_topic: null
reset_service: null
pose_topics: {}
homing_speed: 0.5
home_tolerance: 0.05
state_timeout: null
command_timeout: null
use_sim_time: false
follow: null
wait_for_targets: null
sim_robot: false
sim_pace: 1.0
sim_mass: 1.0
sim_delay: 0.0
sim_position_noise: 0.0
sim_velocity_noise: 0.0
sim_friction: 0.0
sim_velocity: measured
sim_jitter: 0.0
sim_active: true
sim_manager: true

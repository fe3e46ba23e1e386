# Make a Franka Panda's hand follow a circle:
#   bpe learn examples/panda/track.yaml backend:=robot sim_robot:=true armed:=true sim_payload:=2 sim_delay:=0.03
task: track
urdf: package://pybullet_data/franka_panda/panda.urdf
joints: [panda_joint1, panda_joint2, panda_joint3, panda_joint4, panda_joint5, panda_joint6, panda_joint7]
home: [0, -0.785, 0, -2.356, 0, 1.571, 0.785]
trajectory: circle.csv
tool: panda_hand

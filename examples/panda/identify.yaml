# Identify a simulated Franka Panda that carries 1 kg:
#   bpe identify examples/panda/identify.yaml sim_robot:=true armed:=true
urdf: package://pybullet_data/franka_panda/panda.urdf
joints: [panda_joint1, panda_joint2, panda_joint3, panda_joint4, panda_joint5, panda_joint6, panda_joint7]
home: [0, -0.785, 0, -2.356, 0, 1.571, 0.785]
tool: panda_hand
sim_payload: 1.0
sim_friction: 0.02

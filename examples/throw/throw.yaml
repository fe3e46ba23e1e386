# Throw a ball into a bin that is out of reach:  bpe learn examples/throw/throw.yaml
task: ball:compute_throw_reward
urdf: package://pybullet_data/kuka_iiwa/model.urdf
joints: [lbr_iiwa_joint_1, lbr_iiwa_joint_2, lbr_iiwa_joint_4, lbr_iiwa_joint_6]
home: [0, 0, -0.8, 0]
policy: dmp
duration: 1.6
rate: 50
max_speed: 4
objects:
  ground: {box: [6, 6, 0.1], at: [0, 0, -0.05]}
  bin: {urdf: bin.urdf, at: [1.6, 0.4, 0]}
  ball: {sphere: 0.03, mass: 0.06, link: lbr_iiwa_link_7, at: [0, 0, 0.08], release: 0.6}

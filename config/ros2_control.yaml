# One controller of each kind that backend:=robot can use, in any namespace. Give this file to your
# controller_manager, put in your own joints, and activate the broadcaster and ONE controller.
/**/controller_manager:
  ros__parameters:
    update_rate: 500
    joint_state_broadcaster:
      type: joint_state_broadcaster/JointStateBroadcaster
    forward_effort_controller:
      type: forward_command_controller/ForwardCommandController
    forward_velocity_controller:
      type: forward_command_controller/ForwardCommandController
    forward_position_controller:
      type: forward_command_controller/ForwardCommandController
    joint_trajectory_controller:
      type: joint_trajectory_controller/JointTrajectoryController

# task:=pendulum
/**/forward_effort_controller:
  ros__parameters:
    joints: [hinge]
    interface_name: effort

/**/forward_velocity_controller:
  ros__parameters:
    joints: [hinge]
    interface_name: velocity

/**/forward_position_controller:
  ros__parameters:
    joints: [hinge]
    interface_name: position

# task:=arm
/**/joint_trajectory_controller:
  ros__parameters:
    joints: [joint1, joint2, joint3, joint4, joint5, joint6, joint7, joint8, joint9, joint10]
    command_interfaces: [position]
    state_interfaces: [position, velocity]

# The ten-joint arm, from scratch:  bpe learn config/arm.yaml
# Add library:=DIR to adapt what `bpe library config/arm.yaml run_dir:=DIR` learned.
task: arm
joints: 10
via_point: [0.54, 0.44]

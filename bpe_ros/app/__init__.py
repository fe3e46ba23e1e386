"""The `bpe` command, `bpe_ros.learn`, and their output: progress, reports and exported files."""

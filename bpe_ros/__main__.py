"""Makes `python -m bpe_ros` equivalent to the `bpe` command."""

from bpe_ros.app.cli import main

raise SystemExit(main())

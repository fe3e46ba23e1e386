"""How 30 more episodes change the return of a good pendulum controller, over 40 seeds.

python -m benchmarks.warm_start
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from bpe_ros.settings import Settings
from bpe_ros.training.evaluation import evaluate_run
from bpe_ros.training.session import open_local_session

SEED_COUNT = 40
WARM_START_BUDGET = 30
EVALUATION_EPISODE_COUNT = 1000


def train_and_evaluate(run_path: Path, **setting_values: Any) -> float:
    """Return the mean return of a new run's controller, under the same conditions for all runs."""
    settings = Settings(backend="fast", run_dir=run_path, **setting_values)
    with open_local_session(settings) as (session, evaluator):
        session.learn(evaluator)
    overrides = {"seed": 0, "episodes": EVALUATION_EPISODE_COUNT}
    return evaluate_run(run_path, overrides=overrides).mean_return


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        initial_run_path = Path(directory, "initial")
        initial_return = train_and_evaluate(initial_run_path)
        final_returns = [
            train_and_evaluate(
                Path(directory, str(seed)),
                seed=seed,
                init_from=initial_run_path,
                episodes=WARM_START_BUDGET,
            )
            for seed in range(SEED_COUNT)
        ]
    changes = np.array(final_returns) - initial_return
    print(
        f"From {initial_return:.1f}, the changes are {changes.min():+.2f} to {changes.max():+.2f}"
    )


if __name__ == "__main__":
    main()

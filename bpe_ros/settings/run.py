"""Settings of a run as a whole."""

from pydantic import Field, field_validator

from bpe_ros.settings.group import FilePath, SettingsGroup


class ProblemSettings(SettingsGroup):
    """The problem"""

    backend: str = "pybullet"
    """What runs episodes: `pybullet`, `fast`, `gymnasium` or `robot`. A Gymnasium id ignores it."""
    seed: int = Field(0, ge=0, lt=2**63)
    """The same seed gives the same simulated run."""
    init_from: FilePath | None = None
    """A run directory whose result to start from, or a demonstration: a table or a bag."""
    library: FilePath | None = None
    """A directory made by `bpe library`, whose subspace to search."""
    model_based: bool = True
    """On a robot, fit a model to its episodes and search in that. If false, learn model-free."""


class RunSettings(SettingsGroup):
    """The run"""

    episodes: int | None = Field(None, ge=2, le=10**9)
    """The episode budget, evaluations included. The default suits the task and backend."""
    run_dir: FilePath | None = None
    """The run's directory. The default is a new one under `runs/`."""
    resume: bool = False
    """Continue the run in `run_dir`."""
    trust_code: bool = False
    """Allow the code that is stored in a run to be executed. No file can give this."""
    recordings: list[FilePath] = Field(default_factory=list)
    """For `bpe fit`: CSV files, bags, or runs on a robot."""
    effort_scale: float | list[float] = 1.0
    """For identification: a factor on measured efforts, or one for each joint. 0 ignores them."""
    workers: int = Field(1, ge=1, le=256)
    """The number of local processes for simulated episodes."""
    cluster: str | None = None
    """The address of a Dask scheduler for simulated episodes."""
    namespace: str | None = Field(None, pattern=r"^(/[A-Za-z][A-Za-z0-9_]*)+$")
    """The nodes' namespace: `/bpe`, or `/bpe_2` and so on while that is taken on this machine."""
    pair: str | None = Field(None, pattern=r"^[A-Za-z][A-Za-z0-9_]*$")
    """A name that ties a learner to its runner. `bpe learn` and the launch file generate one."""
    patience: float = Field(60.0, gt=0)
    """The timeout, in seconds, for a runner, a robot or a service that does not respond."""
    rqt: bool = False
    """Open rqt_plot with the learning curves."""
    rviz: bool = False
    """Open RViz with the robot."""

    @field_validator("namespace", mode="before")
    @classmethod
    def _make_absolute(cls, namespace: object) -> object:
        if isinstance(namespace, str):
            return "/" + namespace.strip("/")
        return namespace

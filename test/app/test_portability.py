"""A run contains the files that it depends on, and executes them only with `trust_code`."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import bpe_ros
from bpe_ros import BpeError
from bpe_ros.storage.trust import UntrustedCodeError
from bpe_ros.training.evaluation import evaluate_run
from test.app.report_parser import ParsedReport
from test.support.commands import run_bpe
from test.support.robots import COLLISION_URDF, REWARD_CODE, write_task_files

pytestmark = pytest.mark.slow

RUN_SETTINGS = {"backend": "fast", "episodes": 20, "duration": 1, "run_dir": "run"}
MARKER_PATH = Path("executed")
SUBCLASS_CODE = """\
import bpe_ros

class ReachTask(bpe_ros.Task):
    def reward(self, episode):
        return -abs(episode.position - self.goal).sum(axis=1)
"""
TETRAHEDRON_OBJ = "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
MESH_ELEMENT = '<collision><geometry><mesh filename="shapes/tool.obj"/></geometry></collision>'
TARGET_LOADERS = {
    "on import": "TARGET = np.loadtxt(PATH)\ndef get_target():\n    return TARGET",
    "on call": "def get_target():\n    return np.array(PATH.read_text().split(), float)",
}


def write_data_dependent_task(target_loader, **setting_overrides):
    """Write a reward that imports a sibling module, which reads target.txt."""
    Path("target.txt").write_text("0.5 0.8")
    Path("target_source.py").write_text(f"""\
from pathlib import Path
import numpy as np
PATH = Path(__file__).with_name("target.txt")
{target_loader}
""")
    code = """\
from target_source import get_target
def reward(episode):
    with open("scores.log", "a+") as log:
        log.write("scored")
    return -abs(episode.position - get_target()).sum(axis=1)
"""
    return write_task_files(code=code, **setting_overrides)


def create_instrumented_run(code, **setting_overrides):
    """Return a run whose code creates `MARKER_PATH` whenever it is executed."""
    code = f"open({str(MARKER_PATH.absolute())!r}, 'w').close()\n{code}"
    settings_file = write_task_files(code=code, **setting_overrides)
    run_path = bpe_ros.learn(settings_file, **RUN_SETTINGS).run_dir
    MARKER_PATH.unlink()
    return run_path


def test_moved_run_works_without_the_original_files(monkeypatch, tmp_path):
    Path("project/shapes").mkdir(parents=True)
    monkeypatch.chdir("project")
    Path("shapes/tool.obj").write_text(TETRAHEDRON_OBJ)
    Path("rock.urdf").write_text(f'<robot name="r"><link name="r">{MESH_ELEMENT}</link></robot>')
    urdf = COLLISION_URDF.replace('<link name="hand"/>', f'<link name="hand">{MESH_ELEMENT}</link>')
    settings_file = write_data_dependent_task(
        TARGET_LOADERS["on import"],
        urdf=urdf,
        objects={"rock": {"urdf": "rock.urdf", "at": [0, -0.7, 0]}},
        policy="dmp",
    )
    result = bpe_ros.learn(settings_file, **RUN_SETTINGS)
    monkeypatch.chdir(tmp_path)
    run_path = result.run_dir.rename("é 1")
    shutil.rmtree("project")

    summary = evaluate_run(run_path, None, {"trust_code": True})
    assert summary.mean_return == pytest.approx(result.controller_return)
    run_bpe("report", run_path, "--output", "report.html")
    assert "object" in ParsedReport("report.html").class_names
    run_bpe("export", run_path, "--to", "motion.csv")
    table = np.loadtxt("motion.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(table[:, 1:3], result.controller.trajectory(), atol=1e-9)
    resumed = bpe_ros.learn(run_dir=run_path, resume=True, episodes=80, trust_code=True)
    assert resumed.controller_return > result.controller_return


@pytest.mark.parametrize("target_loader", TARGET_LOADERS.values(), ids=TARGET_LOADERS)
def test_resume_is_rejected_after_a_file_changed(target_loader):
    settings_file = write_data_dependent_task(target_loader)
    bpe_ros.learn(settings_file, **RUN_SETTINGS)
    assert bpe_ros.learn(settings_file, run_dir="run", resume=True, episodes=40).episodes > 20
    controller_bytes = Path("run/controller.npz").read_bytes()
    edits = {
        "target.txt": ("0.5", "0.1"),
        "rewards.py": ("return", "return 2 *"),
        "target_source.py": ("return", "return 2 *"),
        "robot.urdf": ('"1"', '"2"'),
        "run/code/target_source.py": ("return", "return 2 *"),
    }
    for name, (old_text, new_text) in edits.items():
        original_text = Path(name).read_text()
        Path(name).write_text(original_text.replace(old_text, new_text))
        with pytest.raises(BpeError, match=f"{name} has been edited.*init_from"):
            bpe_ros.learn(run_dir="run", resume=True, episodes=60)
        Path(name).write_text(original_text)
    assert Path("run/controller.npz").read_bytes() == controller_bytes


def test_report_watch_and_export_do_not_execute_the_reward():
    run_path = create_instrumented_run(REWARD_CODE)
    run_bpe("report", run_path)
    run_bpe("watch", run_path, "--gif", "run.gif")
    run_bpe("export", run_path, "--to", "policy.onnx")
    bpe_ros.load_controller(run_path)
    assert not MARKER_PATH.exists()


def test_task_subclass_needs_trust_code():
    run_path = create_instrumented_run(SUBCLASS_CODE, task="rewards:ReachTask")
    commands = [
        ["export", run_path, "--to", "policy.onnx"],
        ["watch", run_path, "--gif", "run.gif"],
    ]
    for arguments in commands:
        with pytest.raises(UntrustedCodeError, match=r"code/rewards\.py.*trust_code:=true"):
            run_bpe(*arguments)
    assert not MARKER_PATH.exists()
    for arguments in commands:
        run_bpe(*arguments, "trust_code:=true")


@pytest.mark.parametrize(
    "create_arguments",
    [
        lambda path: ["evaluate", path],
        lambda path: ["learn", "--no-ros", "resume:=true", f"run_dir:={path}", "episodes:=40"],
    ],
    ids=["evaluate", "resume"],
)
def test_stored_reward_needs_trust_code_but_original_does_not(create_arguments):
    run_path = create_instrumented_run(REWARD_CODE)
    run_bpe(*create_arguments(run_path))
    MARKER_PATH.unlink()
    Path("rewards.py").unlink()
    arguments = create_arguments(run_path.rename("received"))
    with pytest.raises(UntrustedCodeError):
        run_bpe(*arguments)
    assert not MARKER_PATH.exists()
    run_bpe(*arguments, "trust_code:=true")
    assert MARKER_PATH.exists()

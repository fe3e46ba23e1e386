"""A run has copies of the files that it depends on, and is resumed only if they are unchanged."""

import shutil
from pathlib import Path

import pytest

from bpe_ros.core.errors import BpeError
from bpe_ros.core.user_code import CodeReference, UserModule
from bpe_ros.settings import Settings
from bpe_ros.settings.loading import load_settings
from bpe_ros.storage.data_files import record_data_files
from bpe_ros.storage.run_directory import RunDirectory
from bpe_ros.storage.run_settings import load_deployment_settings, load_resumed_settings
from bpe_ros.storage.snapshot_files import find_code_files
from test.storage.helpers import create_stored_run
from test.support.robots import COLLISION_URDF, create_task_settings

TETRAHEDRON_OBJ = "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
MESH_ELEMENT = '<collision><geometry><mesh filename="shapes/tool.obj"/></geometry></collision>'
MESH_URDF = COLLISION_URDF.replace(
    '<link name="hand"/>', f'<link name="hand">{MESH_ELEMENT}</link>'
)
TARGET_READERS = {
    "on import": "TARGET = np.loadtxt(PATH)\ndef get_target():\n    return TARGET",
    "on call": "def get_target():\n    return np.array(PATH.read_text().split(), float)",
}


def write_reward_with_data(target_reader):
    """Write `target.txt`, and return the code of a reward that reads it with `target_reader`."""
    Path("target.txt").write_text("0.5 0.8")
    return f"""
from pathlib import Path
import numpy as np
PATH = Path(__file__).with_name("target.txt")
{target_reader}
def reward(episode):
    with open("scores.log", "a+") as log:
        log.write("scored")
    return get_target().sum()
"""


def write_mesh():
    Path("shapes").mkdir()
    Path("shapes/tool.obj").write_text(TETRAHEDRON_OBJ)


def find_data_files(settings):
    reference = CodeReference.parse(settings.task)
    with record_data_files(find_code_files(settings).values()) as data_paths:
        assert UserModule(reference.source).get_callable("reward")(None) > 0
    return data_paths


def load_settings_for_resume(run, **setting_overrides):
    return load_resumed_settings(
        load_settings(None, {"run_dir": run.path, "resume": True} | setting_overrides)
    )


@pytest.mark.parametrize("target_reader", TARGET_READERS.values(), ids=TARGET_READERS)
def test_changed_data_file_is_detected(target_reader):
    settings = create_task_settings(code=write_reward_with_data(target_reader))
    data_paths = find_data_files(settings)
    assert data_paths == {Path("target.txt").absolute()}
    snapshot = create_stored_run(settings, data_paths).load_snapshot()
    snapshot.require_unchanged_data(find_data_files(settings))
    Path("target.txt").write_text("0.1 0.1")
    with pytest.raises(BpeError, match=r"target.txt has been edited.*init_from"):
        snapshot.require_unchanged_data(find_data_files(settings))


def test_moved_run_has_its_meshes_and_data(monkeypatch, tmp_path):
    Path("project").mkdir()
    monkeypatch.chdir("project")
    write_mesh()
    Path("rock.urdf").write_text(f'<robot name="r"><link name="r">{MESH_ELEMENT}</link></robot>')
    settings = create_task_settings(
        urdf=MESH_URDF,
        code=write_reward_with_data(TARGET_READERS["on import"]),
        objects={"rock": {"urdf": "rock.urdf", "at": [0, -0.7, 0]}},
    )
    original_run = create_stored_run(settings, find_data_files(settings))
    monkeypatch.chdir(tmp_path)
    run = RunDirectory(original_run.path.rename(tmp_path / "moved"))
    shutil.rmtree("project")

    resumed_settings = load_settings_for_resume(run, trust_code=True)
    assert find_data_files(resumed_settings) == {run.path / "code/target.txt"}
    (mesh_path,) = run.path.glob("meshes/*/tool.obj")
    for urdf_path in (Path(resumed_settings.urdf), Path(resumed_settings.objects["rock"].urdf)):
        relative_path = mesh_path.relative_to(urdf_path.parent, walk_up=True)
        assert f'filename="{relative_path}"' in urdf_path.read_text()


@pytest.mark.parametrize("file_name", ["shapes/tool.obj", "rewards.py", "run/code/rewards.py"])
def test_resume_is_rejected_after_an_edit(file_name):
    write_mesh()
    run = create_stored_run(create_task_settings(urdf=MESH_URDF))
    with Path(file_name).open("a") as file:
        file.write("# edited\n")
    with pytest.raises(BpeError, match=f"{file_name} has been edited"):
        load_settings_for_resume(run)


def test_resume_accepts_the_same_files_and_a_larger_budget():
    run = create_stored_run(create_task_settings())
    for settings_file in ("task.yaml", run.settings_path):
        assert load_settings_for_resume(run, config=settings_file, episodes=99).episodes == 99


def test_resume_names_each_changed_setting():
    run = create_stored_run(Settings())
    with pytest.raises(BpeError, match=r"seed \(0 to 1\), mass \(1.0 to 2.0\)"):
        load_settings_for_resume(run, mass=2, seed=1)


def test_missing_urdf_is_reported():
    run = create_stored_run(create_task_settings())
    (run.path / "robot.urdf").unlink()
    with pytest.raises(BpeError, match=r"robot\.urdf"):
        load_settings_for_resume(run)


def test_real_robot_does_not_inherit_timeouts_of_a_simulated_robot():
    run = create_stored_run(Settings(backend="robot", sim_robot=True, state_timeout=5))
    assert load_deployment_settings(Settings(run_dir=run.path)).state_timeout == 5
    settings = load_deployment_settings(Settings(run_dir=run.path, sim_robot=False))
    assert settings.state_timeout is None

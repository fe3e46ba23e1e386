"""Loading settings from files and command-line arguments."""

from pathlib import Path

import pytest

from bpe_ros.core.errors import BpeError
from bpe_ros.settings import Settings
from bpe_ros.settings.loading import load_settings, parse_arguments
from bpe_ros.settings.yaml_file import MAX_FILE_BYTES

PLAIN_YAML = "seed: 3\nmass: 2.0\nlength: 0.001\nepisodes: 2000\nvia_point: [1.0, 0.5]\n"
INDENTED_YAML = "".join(f"      {line}\n" for line in PLAIN_YAML.splitlines())


def load_settings_from_text(text, encoding="utf-8", **overrides):
    Path("settings.yaml").write_bytes(text.encode(encoding))
    return load_settings("settings.yaml", overrides)


@pytest.mark.parametrize(
    ("text", "encoding"), [(PLAIN_YAML.replace("\n", "\r\n"), "utf-8-sig"), (PLAIN_YAML, "utf-16")]
)
def test_encoding_does_not_change_settings(text, encoding):
    expected = Settings(seed=3, mass=2, length=0.001, episodes=2000, via_point=(1, 0.5))
    assert load_settings_from_text(text, encoding).model_dump() == expected.model_dump()


@pytest.mark.parametrize(
    "text",
    [
        "---\n# réglages\nseed: 3.0\nmass: 2\nlength: 1e-3\nepisodes: 2e3\nvia_point: [1, .5]",
        "seed: '3'\nmass: 2.\nlength: 1E-3\nepisodes: 2_000\nvia_point:\n- 1\n- 0.5\nhidden:",
        f"/**:\n  ros__parameters:\n{INDENTED_YAML}",
        f"bpe:\n  any_name:\n    ros__parameters:\n{INDENTED_YAML}",
        f"learner:\n  ros__parameters:\n{INDENTED_YAML}runner:\n  ros__parameters:\n    seed: 3",
    ],
)
def test_notation_does_not_change_settings(text):
    expected = Settings(seed=3, mass=2, length=0.001, episodes=2000, via_point=(1, 0.5))
    assert load_settings_from_text(text).model_dump() == expected.model_dump()


def test_overrides_are_parsed_as_yaml_and_take_precedence():
    arguments = ["seed:=4", "a.yaml", "via_point:=[1,2e-1]", "joints:=[a, b]"]
    file, overrides = parse_arguments(arguments)
    settings = load_settings_from_text(PLAIN_YAML, **overrides)
    assert file == "a.yaml"
    assert (settings.seed, settings.mass, settings.joints) == (4, 2, ["a", "b"])
    assert list(settings.via_point) == [1, 0.2]


def test_paths_are_relative_to_settings_file(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    file = tmp_path / "home" / "mes réglages" / "a.yaml"
    file.parent.mkdir(parents=True)
    file.write_text("library: ma bibliothèque\ninit_from: ~/first run", "utf-8")
    settings = load_settings("~/mes réglages/a.yaml", {"run_dir": "007"})
    assert settings.library == file.parent / "ma bibliothèque"
    assert settings.init_from == tmp_path / "home" / "first run"
    assert settings.run_dir == tmp_path / "007"


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("episods: 5", "did you mean episodes"),
        ("/**:\n  ros__parameters:\n    Seed: 5", "did you mean seed"),
        ("learner:\n  ros_parameters:\n    seed: 5", "no setting learner"),
        ("seed: 1\nseed: 2", "seed is set twice, again on line 2"),
        ("seed: 1\na:\n  ros__parameters:\n    seed: 2", "gives seed two values"),
        ("seed: 1.5", "seed cannot be '1.5'"),
        ("mass: 1,5", "mass cannot be '1,5'"),
        ("mass: nan", "mass cannot be"),
        ("algorithm: cma", "'surrogate'"),
        ("seed: [1", "cannot read settings.yaml, line 1"),
        ("- seed", "lines of `name: value`"),
        ("task: !!python/object/apply:os.getcwd []", "task cannot be"),
        ("joints: &a [x, x]\nseed: *a", "does not read YAML aliases"),
        pytest.param("#" * (MAX_FILE_BYTES + 1), "1 MiB limit", id="large"),
        pytest.param("seed: " + "[" * 2000, "cannot read", id="deep", marks=pytest.mark.slow),
    ],
)
def test_invalid_file_is_rejected_with_cause(text, expected_message):
    with pytest.raises(BpeError, match=expected_message):
        load_settings_from_text(text)


def test_argument_without_colon_is_rejected_with_correction():
    with pytest.raises(BpeError, match="write seed=1 as seed:=1"):
        parse_arguments(["seed=1"])


def test_file_cannot_grant_motion_permission(capsys):
    settings = load_settings_from_text("armed: true\nmay_fall: yes")
    assert not settings.armed
    assert not settings.may_fall
    assert "armed in settings.yaml is ignored" in capsys.readouterr().err
    assert load_settings_from_text("armed: false", armed="true").armed


def test_params_entries_are_overridden_individually():
    text = "params:\n  target: [1, 2]\n  weight: 3e-1"
    overridden = load_settings_from_text(text, **{"params.target": "[4, 5]"})
    assert overridden.params == {"target": [4, 5], "weight": 0.3}
    assert load_settings_from_text(text).replace(params={"weight": 2}).params == {
        "target": [1, 2],
        "weight": 2,
    }
    with pytest.raises(BpeError, match=r"did you mean params\.target"):
        load_settings_from_text(text, **{"params.targt": "1"})

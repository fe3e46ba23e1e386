"""The setting `tune`, the coordinates of tuned parameters, and `parameters.yaml`."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies

from bpe_ros.core.errors import BpeError
from bpe_ros.core.files import load_arrays
from bpe_ros.policies.serialization import deserialize_policy, serialize_policy
from bpe_ros.settings.loading import load_settings
from bpe_ros.storage.controller_file import load_controller
from bpe_ros.tasks import create_task
from bpe_ros.tuning.parameter_range import ParameterRange
from bpe_ros.tuning.selection import (
    MAX_TUNED_ELEMENT_COUNT,
    ParameterDescription,
    create_parameterization,
)
from bpe_ros.tuning.task import ScoreSourceKind
from bpe_ros.tuning.values import read_parameter_file
from test.support.saved_runs import SAVED_DIRECTORY

DESCRIPTIONS = {
    "gain": ParameterDescription(10.0),
    "count": ParameterDescription(4, lower=2, upper=8, step=2),
    "enabled": ParameterDescription(True),
    "weights": ParameterDescription([1.0, 2.0, 3.0]),
    "table": ParameterDescription([0.5] * (MAX_TUNED_ELEMENT_COUNT + 1)),
    "name": ParameterDescription("plant"),
    "locked": ParameterDescription(1.0, is_read_only=True),
}


def create_tuning_task(tune, **setting_overrides):
    return create_task(load_settings(overrides={"tune": tune, "ask": True} | setting_overrides))


def create_plant_parameterization(bounds):
    task = create_tuning_task({"plant": bounds})
    return create_parameterization(task.selection, {"/plant": DESCRIPTIONS})


def create_range(original, lower, upper, step=0):
    return ParameterRange(
        node="/node",
        name="name",
        element_index=None,
        original=original,
        lower=lower,
        upper=upper,
        step=step,
    )


@given(
    strategies.floats(-30, 30),
    strategies.sampled_from(
        [
            create_range(0.123456789, 0.01, 100),
            create_range(2.0, 0, 500),
            create_range(-1.0, -3, 1),
            create_range(4, 2, 41, step=2),
            create_range(True, 0, 1, step=1),
            create_range(0.5, 0, 1, step=0.25),
        ]
    ),
)
def test_any_coordinate_decodes_to_a_valid_value(coordinate, parameter_range):
    value = parameter_range.decode_coordinate(coordinate)
    assert type(value) is type(parameter_range.original)
    assert parameter_range.lower <= value <= parameter_range.upper
    if parameter_range.step:
        assert (value - parameter_range.original) % parameter_range.step == 0
    assert parameter_range.decode_coordinate(parameter_range.encode_value(value)) == value
    assert parameter_range.decode_coordinate(0.0) == parameter_range.original


def test_wide_positive_range_has_logarithmic_scale():
    assert create_range(10.0, 1, 1000).decode_coordinate(np.log(2)) == 20
    assert create_range(2.0, 1, 5).decode_coordinate(0.5) == 2.5


def test_search_space_covers_the_selected_elements():
    bounds = {"gain": [1, 1000], "count": None, "enabled": None, "weights[1]": [0, 5]}
    policy = create_plant_parameterization(bounds)
    assert deserialize_policy(serialize_policy(policy)) == policy
    assert create_tuning_task({"/plant": bounds}).is_policy_compatible(policy, policy)
    assert not create_tuning_task({"/plant": {"gain": [1, 2]}}).is_policy_compatible(policy, policy)
    space = policy.get_search_space(np.random.default_rng(0))
    mean_members = space.mean[np.newaxis]  # an ensemble of one member
    lower_bound_members = space.bounds[:1]
    assert policy.decode_values(mean_members) == policy.get_original_values()
    assert policy.decode_values(lower_bound_members) == {
        "/plant": {"gain": 1.0, "count": 2, "enabled": False, "weights": [1.0, 0.0, 3.0]}
    }
    # Each sigma is a tenth of the coordinate's range, or one step if that is larger.
    assert space.sigma == pytest.approx([0.1 * np.log(1000), 2, 1, 0.5])
    assert space.quantize(np.array([[0.3, 1.2, -0.2, 0.3]])).tolist() == [[0.3, 2, 0, 0.3]]


@pytest.mark.parametrize(
    ("bounds", "expected_message"),
    [
        ({"name": [0, 1]}, "only numbers and booleans"),
        ({"locked": [0, 2]}, "read-only"),
        ({"gain": None}, "gain has no declared range"),
        ({"gain": [20, 30]}, "/plant gain is 10.0; its range of 20 to 30"),
        ({"gain[0]": [1, 30]}, "not an array"),
        ({"weights[3]": [0, 9]}, "weights has 3 elements"),
        ({"gain": [30, 2]}, r"\[lowest, highest\]"),
        ({"table": [0, 1]}, "at most 50"),
    ],
)
def test_untunable_parameter_is_rejected(bounds, expected_message):
    with pytest.raises(BpeError, match=expected_message):
        create_plant_parameterization(bounds)


@pytest.mark.parametrize(
    ("tune", "expected_message"),
    [
        ({"/n": {"gains.p": [1, 2], "gains": {"p": [1, 3]}}}, "gains.p is named twice"),
        ({"/n": {"p": [1, 2]}, "n": {"p": [1, 3]}}, "tune names n p twice"),
        ({"/n": {"p": 0}}, "tune"),
    ],
)
def test_duplicate_or_malformed_range_is_rejected(tune, expected_message):
    with pytest.raises(BpeError, match=expected_message):
        create_tuning_task(tune)


@pytest.mark.parametrize(
    ("setting_overrides", "expected_message"),
    [
        ({"ask": False}, "scored by one of"),
        ({"reward_topic": "/score"}, "not by ask and reward_topic"),
        ({"ask": False, "trial_command": ["no-such-program"]}, "no-such-program"),
        ({"hidden": 3}, "hidden would have no effect"),
    ],
)
def test_invalid_tuning_settings_are_rejected(setting_overrides, expected_message):
    with pytest.raises(BpeError, match=expected_message):
        create_tuning_task({"/n": {"p": [0, 1]}}, **setting_overrides)


def test_robot_task_may_use_a_reward_topic():
    task = create_tuning_task({"/n": {"p": [0, 1]}}, ask=False, task="arm", reward_topic="/score")
    assert task.score_source_kind is ScoreSourceKind.ROBOT_TASK


def test_manual_change_to_untuned_array_element_is_rejected():
    policy = create_plant_parameterization({"weights[1]": [0, 5]})
    policy.validate_untuned_elements({"/plant": {"weights": [1.0, 4.0, 3.0]}})
    for weights in ([1.5, 2.0, 3.0], [1.0, 2.0]):
        with pytest.raises(BpeError, match="set it back, or start a new run"):
            policy.validate_untuned_elements({"/plant": {"weights": weights}})


def test_saved_run_reproduces_its_files():
    run_path = SAVED_DIRECTORY / "format-2/own/tuned"
    controller = load_controller(run_path)
    assert serialize_policy(controller.policy) == load_arrays(run_path / "controller.npz")["policy"]
    assert controller.policy.decode_values(controller.members) == read_parameter_file(run_path)
    expected_files = {"parameters.yaml": (run_path / "parameters.yaml").read_text()}
    assert controller.policy.format_result_files(controller.members) == expected_files


@pytest.mark.parametrize(
    ("section", "expected_message"),
    [
        ("{ros__parameters: {p: }}", "/n p is None"),
        ("{ros__parameters: {p: [1, 2.0]}}", "array of one such type"),
        ("{ros__parameters: {p: 1.0}, q: 2.0}", "q outside ros__parameters"),
        ("[1]", "not a ROS parameter file"),
    ],
)
def test_invalid_parameter_file_is_rejected(section, expected_message):
    Path("parameters.yaml").write_text(f"/n: {section}")
    with pytest.raises(BpeError, match=expected_message):
        read_parameter_file(Path())

"""The settings schema."""

from bpe_ros.settings import GROUPS, Settings


def test_every_setting_has_description_and_one_group():
    names = [name for group in GROUPS for name in group.model_fields]
    assert sorted(names) == sorted(Settings.model_fields)
    assert all(field.description for field in Settings.model_fields.values())


def test_motion_permission_is_not_stored():
    stored_values = Settings(armed=True, may_fall=True).get_stored_values()
    assert not {"armed", "may_fall"} & stored_values.keys()

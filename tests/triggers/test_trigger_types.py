"""The registry of trigger types, and the wake keys and config tables that plugins add."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest
from pydantic import PositiveInt, field_validator

from harken.common import plugins
from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.common.validation import Table
from harken.config import Config, loader
from harken.config.trigger_schema import TriggerSchema
from harken.parts.health import HealthMonitor
from harken.registry import triggers as registry
from harken.skills import discovery, parser
from harken.skills.skill import Skill
from harken.skills.wake_rules import BUILT_IN_SCHEMAS
from harken.store.wake_types import Payload, json_field
from harken.store.wakes import Wake
from harken.triggers.intake import Intake
from harken.triggers.trigger import TriggerType


class SensorRule(Table):
    above: PositiveInt


class SensorSettings(Table):
    port: PositiveInt = 1
    device: str = ""

    @field_validator("device")
    @classmethod
    def _raise_key_error(cls, device):
        raise KeyError(device)


@dataclass(frozen=True, kw_only=True)
class SensorPayload(Payload):
    reading: int = json_field("value", 0)


def build_trigger_type(name="sensor", create_parts=lambda intake: [], **schema_options):
    schema = TriggerSchema(name, ("value",), SensorRule, SensorSettings, **schema_options)
    return TriggerType(schema=schema, create_parts=create_parts, payload_type=SensorPayload)


def parse_skill(wake, **settings):
    front_matter = {"name": "alarm", "metadata": {"harken": {"wake": wake, **settings}}}
    return parser.parse_skill(f"---\n{json.dumps(front_matter)}\n---\nReport it.", Path("alarm.md"))


@pytest.fixture
def install_plugins(monkeypatch):
    """Return a function that replaces the entry points of harken.triggers with its keyword arguments."""

    def install(**entries):
        monkeypatch.setattr(plugins, "load_entries", lambda kind: list(entries.items()))
        registry._load_plugin_types.cache_clear()

    monkeypatch.setattr(plugins, "load_errors", {})
    yield install
    registry._load_plugin_types.cache_clear()


@pytest.fixture
def sensor(install_plugins):
    trigger_type = build_trigger_type()
    install_plugins(sensor=trigger_type)
    return trigger_type


@pytest.fixture
def intake(tmp_path, db):
    return Intake(Home(tmp_path), db, HealthMonitor(db, lambda: None), lambda: None, Config())


def test_every_built_in_event_key_has_a_trigger_type(install_plugins):
    install_plugins()
    names = [trigger_type.name for trigger_type in registry.load_trigger_types()]
    assert sorted(names) == sorted(BUILT_IN_SCHEMAS.keys() - {"timer", "missing"})


def test_built_in_keys_do_not_scan_entry_points(monkeypatch):
    monkeypatch.setattr(plugins, "load_entries", lambda kind: pytest.fail("The entry points were scanned."))
    assert loader.parse_config("[WEB]\nallow-local = true").web.allow_local
    wakes = [{"Cron": "0 9 * * *"}, {"mail": True}, {"missing": {"webhook": "a", "by": "0 9 * * *"}}]
    assert [rule.key for rule in parse_skill(wakes, say="{subject}").wakes] == ["cron", "mail", "missing"]


def test_plugin_table_survives_the_transfer_to_the_worker(sensor):
    config = loader.parse_config("[Sensor]\nPort = 7")
    worker_config = Config.model_validate(config.model_dump(mode="json", exclude_none=True))
    assert sensor.get_settings(worker_config) == SensorSettings(port=7)
    assert sensor.get_settings(Config()) is None
    assert config != loader.parse_config("[sensor]\nport = 8")


@pytest.mark.parametrize(("line", "key"), [("port = 0", "port"), ("prot = 1", "prot")])
def test_plugin_table_errors_are_reported_with_built_in_ones(sensor, line, key):
    with pytest.raises(loader.ConfigError) as raised:
        loader.parse_config(f'timezone = "Nowhere"\n[sensor]\n{line}\n[other]')
    assert raised.value.invalid_keys == {("timezone",), ("sensor", key), ("other",)}
    assert f"line 3: sensor.{key} " in raised.value.cause


def test_unknown_key_in_plugin_table_leaves_a_usable_config(sensor):
    with pytest.raises(loader.ConfigError) as raised:
        loader.parse_config("[sensor]\nport = 7\nprot = 1")
    assert sensor.get_settings(raised.value.usable_config).port == 7


def test_exception_in_plugin_validator_is_a_config_error(sensor):
    with pytest.raises(loader.ConfigError) as raised:
        loader.parse_config('[sensor]\ndevice = "a"')
    assert raised.value.invalid_keys == {("sensor",)}


@pytest.mark.parametrize(
    ("wake", "say", "expected_key"),
    [
        ({"sensor": {"above": 0}}, "Hot", "harken.wake.sensor.above"),
        ({"sensr": {"above": 1}}, "Hot", "harken.wake.sensr"),
        ({"sensor": {"above": 1}, "webhook": "a"}, "Hot", "harken.wake "),
        ({"sensor": {"above": 1}}, "{subject}", "{subject}"),
    ],
)
def test_invalid_plugin_rule_names_its_key(sensor, wake, say, expected_key):
    with pytest.raises(parser.SkillParseError) as raised:
        parse_skill(wake, say=say)
    assert expected_key in str(raised.value)


def test_stored_rule_loads_without_its_plugin(sensor, install_plugins):
    skill = parse_skill({"sensor": {"above": 3}})
    install_plugins()
    stored_skill = Skill.model_validate_json(skill.model_dump_json())
    assert stored_skill == skill
    assert sensor.list_rules([stored_skill]) == [(stored_skill, SensorRule(above=3))]


def test_skill_files_are_read_again_when_plugin_keys_change(sensor, install_plugins, tmp_path):
    home = Home(tmp_path).create()
    path = home.skills / "alarm.md"
    path.write_text("Report it.")
    version = dict(discovery.scan_skill_files(home))[str(path)]
    install_plugins()
    assert dict(discovery.scan_skill_files(home))[str(path)] != version


@pytest.mark.parametrize("name", ["mail", "late", "timer", "owner", "budget", "sensor"])
def test_conflicting_name_is_reported_and_unused(install_plugins, name):
    first = build_trigger_type()
    second = build_trigger_type(name)
    install_plugins(first=first, second=second)
    trigger_types = registry.load_trigger_types()
    assert any(trigger_type is first for trigger_type in trigger_types)
    assert not any(trigger_type is second for trigger_type in trigger_types)
    assert plugins.load_errors.keys() == {"plugin:second"}


def test_placeholder_without_a_payload_key_is_rejected():
    with pytest.raises(ValueError, match="value"):
        TriggerType(schema=TriggerSchema("sensor", ("value",)), create_parts=list)


async def test_failing_plugin_gets_a_part_that_reports_it(install_plugins, intake):
    install_plugins(sensor=build_trigger_type(create_parts=lambda intake: 1 / 0))
    (part,) = registry.create_trigger_components(intake)
    assert part.name == "plugin:sensor"
    with pytest.raises(HarkenError):
        await part.run()


@pytest.mark.parametrize("urgency", ["normal", "urgent"])
async def test_plugin_wake_fills_placeholders_once_for_each_key(install_plugins, intake, db, urgency):
    install_plugins(sensor=build_trigger_type(urgency=urgency))
    intake.routines = {"alarm": parse_skill({"sensor": {"above": 3}}, say="{value} degrees")}
    wake = Wake("sensor", "Hot", payload=SensorPayload(reading=40), key="reading:1")
    async with intake.write_transaction() as tx:
        await intake.wake_routine(tx, "alarm", wake)
        await intake.wake_routine(tx, "alarm", wake)
    assert [tuple(row) for row in await db.fetch_all("SELECT body, urgency FROM notices")] == [("40 degrees", urgency)]

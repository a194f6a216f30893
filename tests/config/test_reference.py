"""The manual's pages on the config, and its JSON Schema, say what the loader does."""

import re
import tomllib
from contextlib import nullcontext
from pathlib import Path

import pytest
from jsonschema import Draft4Validator

from harness import ConfigError
from harness.agents import AGENTS
from harness.config import loader
from harness.config.channel_table import ChannelTable, StdioChannelTable
from harness.config.daemon_tables import (
    DaemonTable,
    ModelPriceTable,
    ProfileTable,
    ProjectTable,
    ServerTable,
    SshKeyTable,
    TuiTable,
)
from harness.config.descriptions import descriptions_of
from harness.config.harness_table import HarnessTable
from harness.config.program_table import PollTable
from harness.config.schema import ConfigFile, json_schema
from harness.config.webhook_table import WebhookTable
from harness.config.workers_table import WorkersTable
from harness.schemes import SCHEMES
from scripts.config_reference import filled
from tests.support.examples import complete, config_examples

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
EXAMPLES = config_examples()
SCHEMA = Draft4Validator(json_schema())
TABLES = {
    "[harness.<name>]": [HarnessTable],
    "[webhook.<name>]": [WebhookTable],
    "[poll.<name>]": [PollTable],
    "[channel.<name>]": [ChannelTable, StdioChannelTable],
    "[server]": [ServerTable],
    "[[server.key]]": [SshKeyTable],
    "[daemon]": [DaemonTable],
    "[daemon.model_prices.<name>]": [ModelPriceTable],
    "[workers]": [WorkersTable],
    "[profile.<name>]": [ProfileTable],
    "[tui]": [TuiTable],
    "[project]": [ProjectTable],
}


def page(name):
    return (DOCS / f"{name}.md").read_text(encoding="utf-8")


def rows(table):
    """Each key under that heading of the reference, with its meaning."""
    section = page("config").partition(f"\n## `{table}`\n")[2].partition("\n## ")[0]
    return dict(re.findall(r"(?m)^\| `(\w+)` \|.*\| (.*) \|$", section))


def test_the_reference_is_up_to_date():
    assert page("config") == filled(page("config")), "run `make docs`"


def test_every_table_has_a_section_and_a_schema():
    named = {re.search(r"\w+", table)[0] for table in TABLES}
    assert named == {*loader._ANYWHERE, *loader._MAIN_ONLY, *loader._IN_THE_MAIN_FILE}
    assert named == ConfigFile.model_fields.keys()


@pytest.mark.parametrize("table", TABLES)
def test_the_reference_describes_every_key_and_no_other(table):
    keys = [(model, name) for model in TABLES[table] for name in model.model_fields]
    assert set(rows(table)) == {name for _, name in keys}
    assert [name for model, name in keys if not descriptions_of(model).get(name)] == []


@pytest.mark.parametrize(
    ("table", "key", "choices"),
    [
        ("[harness.<name>]", "harness", {*AGENTS, "command"}),
        ("[webhook.<name>]", "verify", SCHEMES),
    ],
)
def test_the_reference_names_every_choice(table, key, choices):
    assert set(re.findall(r'`"(.+?)"`', rows(table)[key])) == set(choices)


async def test_the_schema_verb_prints_a_valid_schema(home):
    printed = await home.json("schema")
    Draft4Validator.check_schema(printed)
    assert printed == SCHEMA.schema


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_schema_takes_every_config_in_the_docs(home, name):
    SCHEMA.validate(complete(home, EXAMPLES[name]))


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_the_schema_takes_the_configs_of_past_releases(release):
    config = ROOT / "tests/fixtures/released" / release / "config/harness.toml"
    SCHEMA.validate(tomllib.loads(config.read_text(encoding="utf-8")))


def test_the_schema_wants_an_agent_or_a_recipe():
    assert SCHEMA.is_valid({"harness": {"a": {"recipe": "dismiss"}}})
    assert not SCHEMA.is_valid({"harness": {"a": {"prompt": "Go."}}})


def test_the_schema_takes_each_default_and_example_that_it_offers():
    for table in SCHEMA.schema["definitions"].values():
        for key in table["properties"].values():
            offered = key.get("examples", []) + ([key["default"]] if "default" in key else [])
            for value in offered:
                SCHEMA.evolve(schema=key).validate(value)


JOB = '[harness.a]\nharness = "command"\nargv = ["true"]\nschedule = "@daily"\n'
HOOK = '[webhook.a]\nverify = "github"\nenv_file = "hooks.env"\nsecret = "${SECRET}"\n'


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        (JOB + 'timeout = "1h 30m"', True),
        (JOB + "timeout = 0", True),
        (JOB + "timeout = 90", False),
        (JOB + 'timeuot = "1h"', False),
        (JOB + "restart_delay = 1.5", True),
        (JOB + 'restart_delay = "30s"', True),
        (JOB + 'env_file = "hooks.env"', True),
        (JOB + 'env_file = ["hooks.env", "hooks.env"]', True),
        (JOB + "env_file = [1]", False),
        (JOB + 'before = [["make"]]', True),
        (JOB + 'before = ["make"]', False),
        (JOB + 'on_overlap = "wait"', False),
        (JOB + "keep_runs = 0", False),
        (HOOK + 'max_body = "2MB"', True),
        (HOOK + "max_body = 4096", True),
        (HOOK + "rate_limit = 0", True),
        (HOOK + "match.pull_request.draft = [false]", True),
        (HOOK.replace("github", "githbu"), False),
        ('[channel.a]\nargv = ["server"]', True),
        ('[channel.a]\nargv = ["server"]\nurl = "https://a.example"', False),
        ("[daemon]\nmax_cost_per_day = 5", True),
        ("[daemon]\nmax_cost_per_day = 0", False),
        ("[deamon]", False),
    ],
    ids=lambda value: str(value).splitlines()[-1],
)
def test_the_schema_and_the_loader_agree(home, text, valid):
    assert SCHEMA.is_valid(tomllib.loads(text)) == valid
    with nullcontext() if valid else pytest.raises(ConfigError):
        home.load(text)

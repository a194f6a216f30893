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
    ProfileTable,
    ProjectTable,
    ServerTable,
    SshKeyTable,
    TuiTable,
)
from harness.config.harness_table import HarnessTable
from harness.config.program_table import PollTable
from harness.config.schema import ConfigFile, json_schema
from harness.config.webhook_table import WebhookTable
from harness.config.workers_table import WorkersTable
from harness.schemes import SCHEMES
from scripts.config_reference import filled

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
SCHEMA = Draft4Validator(json_schema())
TABLES = {
    "[harness.<name>]": [HarnessTable],
    "[webhook.<name>]": [WebhookTable],
    "[poll.<name>]": [PollTable],
    "[channel.<name>]": [ChannelTable, StdioChannelTable],
    "[server]": [ServerTable],
    "[[server.key]]": [SshKeyTable],
    "[daemon]": [DaemonTable],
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
    fields = [field for model in TABLES[table] for field in model.model_fields.items()]
    assert set(rows(table)) == {name for name, _ in fields}
    assert [name for name, field in fields if not field.description] == []


@pytest.mark.parametrize(
    ("table", "key", "choices"),
    [
        ("[harness.<name>]", "harness", {*AGENTS, "command"}),
        ("[webhook.<name>]", "verify", SCHEMES),
    ],
)
def test_the_reference_names_every_choice(table, key, choices):
    assert set(re.findall(r'`"(.+?)"`', rows(table)[key])) == set(choices)


@pytest.mark.parametrize("name", ["config", "polling", "channels", "hours", "reload"])
def test_the_examples_load_without_a_warning(home, name):
    examples = re.findall(r"(?s)```toml\n(.*?)```", page(name))
    assert examples
    for example in examples:
        for file, variable in re.findall(r'env_file = "(.+?)"(?: +# holds (\w+))?', example):
            home.write(file, f"{variable or 'NAME'}=value\n")
        assert home.load(example).warnings == []


async def test_the_schema_verb_prints_a_valid_schema(home):
    printed = await home.json("schema")
    Draft4Validator.check_schema(printed)
    assert printed == SCHEMA.schema


def configs_in(text):
    """A block of the docs as whole configs. It may be an excerpt, with no table heading."""
    lines = text.splitlines()
    is_one_key_in_many_forms = len({line.partition("=")[0] for line in lines}) == 1
    for config in map(tomllib.loads, lines if is_one_key_in_many_forms else [text]):
        if config.keys() <= ConfigFile.model_fields.keys():
            yield config
        elif config.keys() <= WebhookTable.model_fields.keys():
            yield {"webhook": {"excerpt": config}}
        else:
            yield {"harness": {"excerpt": config}}


def test_the_schema_takes_every_config_in_the_docs_and_those_of_past_releases():
    pages = [path.read_text("utf-8") for path in (ROOT / "README.md", *DOCS.glob("*.md"))]
    blocks = re.findall(r"(?s)```toml\n(.*?)```", "".join(pages))
    files = [*DOCS.rglob("*.toml"), *(ROOT / "tests/fixtures/released").rglob("harness.toml")]
    assert len(blocks) > 20
    assert len(files) > 2
    for text in blocks + [path.read_text("utf-8") for path in files]:
        for config in configs_in(text):
            errors = [e.message for e in SCHEMA.iter_errors(config) if e.validator != "required"]
            assert errors == [], text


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

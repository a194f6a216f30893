"""The JSON Schema of a config file, in draft 4, which is what Taplo supports."""

import re

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from harness.config import daemon_tables
from harness.config.channel_table import ChannelTable, StdioChannelTable
from harness.config.descriptions import descriptions_of
from harness.config.harness_table import HarnessTable
from harness.config.keys import Table
from harness.config.program_table import PollTable
from harness.config.webhook_table import WebhookTable
from harness.config.workers_table import WorkersTable
from harness.model.records import Json


class HarnessEntry(HarnessTable):
    """An agent or command, and when it runs."""

    recipe: str | None = None
    """A built-in recipe's name, or a folder's path. It gives the keys that the table leaves out."""


class ConfigFile(Table):
    """A harness.toml: the main config, a drop-in or a project file."""

    harness: dict[str, HarnessEntry] | None = None
    webhook: dict[str, WebhookTable] | None = None
    poll: dict[str, PollTable] | None = None
    channel: dict[str, ChannelTable | StdioChannelTable] | None = None
    server: daemon_tables.ServerTable | None = None
    daemon: daemon_tables.DaemonTable | None = None
    workers: WorkersTable | None = None
    profile: dict[str, daemon_tables.ProfileTable] | None = None
    tui: daemon_tables.TuiTable | None = None
    project: daemon_tables.ProjectTable | None = None


class _TomlSchema(GenerateJsonSchema):
    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        table = super().model_schema(schema)
        for name, description in descriptions_of(schema["cls"]).items():
            table["properties"][name]["description"] = _without_links(description)
        return table

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])  # TOML has no null

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        if schema.get("default") in (None, "", [], {}):
            return self.generate_inner(schema["schema"])
        return super().default_schema(schema)

    def float_schema(self, schema: core_schema.FloatSchema) -> JsonSchemaValue:
        number = super().float_schema(schema)
        if "exclusiveMinimum" in number:  # a boolean in draft 4
            number |= {"minimum": number["exclusiveMinimum"], "exclusiveMinimum": True}
        return number

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def json_schema(table: type[Table] = ConfigFile) -> Json:
    schema = table.model_json_schema(
        ref_template="#/definitions/{model}", schema_generator=_TomlSchema
    )
    definitions = schema.pop("$defs", {})
    if entry := definitions.get(HarnessEntry.__name__):
        del entry["required"]  # a recipe that runs a command says so itself
        entry["anyOf"] = [{"required": ["harness"]}, {"required": ["recipe"]}]
    dialect = "http://json-schema.org/draft-04/schema#"
    return {"$schema": dialect, **schema, "definitions": definitions}


def _without_links(markdown: str) -> str:
    """Links in a description are relative to the manual, so they work nowhere else."""
    return re.sub(r"\[([^\]]+)\]\([^)]+\)", r"\1", markdown)

"""The tables that describe the daemon itself."""

import base64
from contextlib import suppress
from typing import Annotated

from pydantic import Field, field_validator

from harness.config.fields import (
    Count,
    Dollars,
    FilePath,
    Listen,
    Name,
    Program,
    Text,
    one_of,
)
from harness.config.keymap import THEMES, keymap_faults
from harness.config.keys import Table, key
from harness.model.errors import suggestion


class SshKeyTable(Table):
    """Someone who may log in over SSH."""

    key: str
    """The line from a `.pub` file."""
    read_only: bool = False
    """The key may look, but change nothing."""

    @field_validator("key")
    @classmethod
    def _is_public_key(cls, line: str) -> str:
        # A key's blob opens with the length and name of its algorithm.
        with suppress(ValueError):
            algorithm, blob, *_ = line.split()
            if base64.b64decode(blob, validate=True)[4:].startswith(algorithm.encode()):
                return line
        raise ValueError('expected a line from a .pub file, such as "ssh-ed25519 AAAA..."')


class ServerTable(Table):
    """The ports that the daemon opens, and its drop-in folder."""

    webhook_listen: Listen | None = key(example="127.0.0.1:8484")
    """The address on which webhooks arrive."""
    webhook_tls_cert_file: FilePath | None = None
    """A certificate. With it and its key, that address serves only HTTPS."""
    webhook_tls_key_file: FilePath | None = None
    """The certificate's key."""
    metrics_listen: Listen | None = None
    """The address on which [metrics](operating.md#metrics) are served."""
    metrics_token_file: FilePath | None = None
    """A file with the token that a scrape must send. Required unless that address is loopback."""
    harness_d: FilePath | None = None
    """The folder of [drop-ins](#drop-ins), which must exist."""
    enabled: bool = False
    """Serve [the cockpit over SSH](cockpit.md#over-ssh)."""
    listen: Listen = key("127.0.0.1:23234")
    """The address for SSH."""
    authorized_keys_file: FilePath | None = None
    """A file of public keys that may log in, all with full access."""
    key: list[SshKeyTable] = Field(default=[])
    """Keys that may log in, each in a [table of its own](#serverkey)."""


Price = Annotated[float, Field(ge=0, le=1_000_000, allow_inf_nan=False)]


class ModelPriceTable(Table):
    """What a model's tokens cost, in dollars for a million."""

    input: Price
    """For what it reads."""
    output: Price
    """For what it writes."""
    cache_read: Price | None = key(unset="as `input`")
    """For input that comes from the cache."""
    cache_write: Price | None = key(unset="as `input`")
    """For input that goes into the cache."""


class DaemonTable(Table):
    """Limits and notices for all harnesses."""

    max_concurrent_runs: Count | None = None
    """The most [runs at once](runs.md#runs-side-by-side), of all harnesses together."""
    max_cost_per_day: Dollars | None = None
    """A [budget](agents.md#budgets) in dollars, for all harnesses together."""
    model_prices: dict[str, ModelPriceTable] = Field(default={}, max_length=200)
    """[Your own prices](agents.md#prices) for up to 200 models, by name."""
    notify: Program | None = None
    """A command that is run to [tell you of a problem](operating.md#notices)."""
    watch_config: bool = True
    """[Reload](operating.md#reloading-the-config) when the files change."""


class ProfileTable(Table):
    """A set of residents that start together."""

    harnesses: list[str]
    """The names of its residents."""
    autostart: bool = False
    """Make it the active one until you choose another. At most one profile has this."""
    description: str | None = None
    """Your own note, shown in listings."""


class ProjectTable(Table):
    """Marks a repository's own file, which `harness up` reads."""

    name: Name
    """The first part of its harnesses' names, as in `shop/web`."""


class TuiTable(Table):
    """The cockpit's theme, keys and bell."""

    theme: Annotated[str, one_of(THEMES)] = "dark"
    """The [cockpit's](cockpit.md) theme: `"dark"`, `"light"`, or one of Textual's, such as
    `"nord"`."""
    keys: dict[str, Text] = key({}, example={"run": "x"})
    """A table of actions and the keys that you want for them."""
    bell: bool = True
    """Whether a new item in the Inbox rings the bell, and the terminal's title shows the count."""

    @field_validator("theme")
    @classmethod
    def _is_a_theme(cls, theme: str) -> str:
        if theme not in THEMES:
            hint = suggestion(theme, THEMES) or f"; choose from {', '.join(THEMES)}"
            raise ValueError(f"is not a theme{hint}")
        return theme

    @field_validator("keys")
    @classmethod
    def _keys_can_be_bound(cls, keys: dict[str, str]) -> dict[str, str]:
        if faults := list(keymap_faults(keys)):
            raise ValueError("; and ".join(faults))
        return keys

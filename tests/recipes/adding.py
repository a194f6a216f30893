"""`harness add` against a mock forge, and what it left."""

import json
import tomllib
from datetime import UTC, datetime

from harness.config.loader import load_config
from harness.payloads.envelope import Event
from harness.payloads.filters import payload_refusal
from harness.recipes.add import plan_add
from harness.recipes.request import RecipeRequest
from tests.forges.mock import REPO, TOKEN

KEY = "sk-ant-api-0123456789"
SECRETS = {"FORGE_TOKEN": TOKEN, "ANTHROPIC_API_KEY": KEY}
PUBLIC = "https://bot.example"


def plan(home, forge, /, recipe="review", **given):
    usual = {"environ": SECRETS}
    if forge:
        usual |= {"forge": forge.kind, "url": forge.url, "repos": [REPO], "hook_url": PUBLIC}
    return plan_add(RecipeRequest(str(recipe), home.config, **usual | given)).installer


def add(*args, **given):
    (planned := plan(*args, **given)).apply()
    return planned


def files(home):
    return {path.name: path.read_bytes() for path in home.config.parent.iterdir() if path.is_file()}


def tables(home):
    return tomllib.loads(home.config.read_text(encoding="utf-8-sig"))


def hook_urls(forge, repo=REPO):
    return [hook.get("config", hook)["url"] for hook in forge.hooks[repo]]


def takers(home, payload):
    """The queue key of each harness whose filters pass the payload."""
    event = Event.from_object("poll.forge", "1", datetime.now(UTC), json.dumps(payload))
    return {
        name: harness.queue_key.key(event)
        for name, harness in load_config(home.config).harnesses.items()
        if not payload_refusal(payload, harness.match, harness.ignore)
    }

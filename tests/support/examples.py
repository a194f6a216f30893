"""The example configs of the manual and the starter, made whole so that they can be loaded."""

import re
import textwrap
import tomllib
from pathlib import Path

import tomlkit

from tests.support.home import SECRET

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# What the text around an example takes for granted.
_COMMAND = {"harness": "command", "argv": ["true"]}
_WEBHOOK = {"verify": "github", "env_file": "hooks.env", "secret": "${SECRET}"}
_SSH_KEY = "AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"


def examples_in(page):
    blocks = re.findall(r"^( *)```toml\n(.*?)^\1```$", page.read_text(), re.MULTILINE | re.DOTALL)
    return [textwrap.dedent(text) for _, text in blocks]


def config_examples():
    """Each example's text, by a name that says where it is."""
    found = {file.name: file.read_text() for file in (ROOT / "docs/examples").glob("*.toml")}
    for page in PAGES:
        for number, text in enumerate(examples_in(page), 1):
            if "[[rule]]" not in text:  # a policy for gemini, and no config of ours
                found[f"{page.name}-{number}"] = text
    return found


def uncomment(config, table):
    """Switch on a table that the starter suggests, as a user would."""
    block = re.search(rf"^# \[{re.escape(table)}\]\n(#.*\n)*", config, re.MULTILINE)[0]
    return config.replace(block, re.sub(r"(?m)^# ?", "", block))


def complete(home, example):
    """The example's tables, with the keys, tables and files that it mentions but leaves out."""
    config = _parse(example.replace("AAAA...", _SSH_KEY))
    harnesses = config.setdefault("harness", {})
    for name, table in list(harnesses.items()):
        if "harness" not in table:
            harnesses[name] = _rest_of_harness(table) | table
    for table in list(harnesses.values()):
        for kind, name in (trigger.split(".") for trigger in table.get("triggers", [])):
            usual = _WEBHOOK if kind == "webhook" else _COMMAND | {"schedule": "@yearly"}
            config.setdefault(kind, {}).setdefault(name, usual)
    for profile in config.get("profile", {}).values():
        harnesses |= dict.fromkeys(profile["harnesses"], _COMMAND)
    for name, table in config.get("webhook", {}).items():
        config["webhook"][name] = _WEBHOOK | table
        config.setdefault("server", {}).setdefault("webhook_listen", "127.0.0.1:8484")
    _write_files(home, tomlkit.dumps(config))
    return config


def _parse(example):
    if re.search(r"(?m)^\[", example):
        return tomllib.loads(example)
    # Loose keys belong to a harness. If one key is repeated, each line is a harness of its own.
    lines = example.splitlines()
    alternatives = len({line.split()[0] for line in lines}) == 1
    bodies = lines if alternatives else [example]
    return {"harness": {f"h{n}": tomllib.loads(body) for n, body in enumerate(bodies)}}


def _rest_of_harness(table):
    rest = {"harness": "claude-code", "prompt": "Do it.", "workspace": True, "sandbox": True}
    return rest if "schedule" in table else rest | {"triggers": ["webhook.gh"]}


def _write_files(home, config):
    secret = "whsec_" + "A" * 32 if "standard-webhooks" in config else SECRET
    variables = "".join(f"{name}={secret}\n" for name in set(re.findall(r"\$\{(\w+)\}", config)))
    for file in re.findall(r'env_file = "(.+?)"', config):
        home.write(file, variables)
    for file in re.findall(r'key_file = "(.+?)"', config):
        home.write(file, SECRET)
    for folder in re.findall(r'"~/(.+?)"', config):
        (home.path / folder).mkdir(parents=True, exist_ok=True)

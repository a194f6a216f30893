"""Config tables, written briefly."""

import tomlkit

LISTEN = '[server]\nwebhook_listen = "127.0.0.1:0"\n'


def table(section, name, **keys):
    """A key given as None is left out."""
    lines = [f"[{section}.{tomlkit.key(name).as_string()}]"]
    lines += [f"{key} = {_value(value)}" for key, value in keys.items() if value is not None]
    return "\n".join(lines) + "\n"


def webhook(name="gh", **keys):
    usual = {"verify": "github", "env_file": "hooks.env", "secret": "${SECRET}", "rate_limit": "0"}
    return table("webhook", name, **usual | keys)


def job(name="review", **keys):
    """The stand-in command, fired by `webhook.gh` unless it is given a schedule."""
    triggers = None if "schedule" in keys else ["webhook.gh"]
    usual = {"harness": "command", "argv": ["worker"], "triggers": triggers}
    return table("harness", name, **usual | keys)


def agent(name="review", **keys):
    return job(name, **{"harness": "claude-code", "argv": None, "prompt": "Review it."} | keys)


def _value(value):
    if isinstance(value, dict):
        pairs = (f"{tomlkit.key(key).as_string()} = {_value(item)}" for key, item in value.items())
        return "{ " + ", ".join(pairs) + " }"
    return tomlkit.item(value).as_string()

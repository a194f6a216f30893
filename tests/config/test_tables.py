"""What each table accepts, and what it refuses with which words."""

import pytest

from harness import ConfigError
from tests.support.home import SECRET
from tests.support.tables import agent, job, table, webhook

URL = "https://sb.example.com/mcp/x"


def channel(name="sb", **keys):
    return table("channel", name, **{"url": URL} | keys)


def resident(**keys):
    return job(triggers=None, **keys)


def only_error(home, *pieces):
    with pytest.raises(ConfigError) as refusal:
        home.load(*pieces)
    [problem] = refusal.value.problems
    return problem


def test_a_minimal_channel_source_can_be_bound(home):
    config = home.load(channel(), job(triggers=["channel.sb"]))
    assert config.bindings == {"channel.sb": ["review"]}


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "127.9.9.9:8080", "[::1]:9"])
def test_plain_http_is_allowed_on_loopback(home, host):
    assert home.load(channel(url=f"http://{host}/mcp")).sources["channel.sb"].enabled


def test_run_keys_apply_to_a_webhook_harness(home):
    spec = home.load(webhook(), agent(timeout="1h30m", keep_runs=50)).harnesses["review"]
    assert (spec.triggered, spec.timeout, spec.keep_runs) == (True, 5400, 50)


def test_defaults(home):
    config = home.load(webhook(rate_limit=None), job(), job("tick", schedule="@daily"))
    source, spec = config.sources["webhook.gh"], config.harnesses["review"]
    assert (source.max_body, source.rate_limit, source.enabled) == (2**20, (60, 60), True)
    assert (spec.timeout, spec.keep_runs, spec.restart_policy) == (3600, 20, "no")
    assert (spec.overlap.mode, config.harnesses["tick"].overlap.mode) == ("queue", "skip")
    assert (config.server.webhook_listen, str(config.server.listen)) == (None, "127.0.0.1:23234")


@pytest.mark.parametrize(
    ("keys", "key", "reason"),
    [
        ({"url": None}, "url", "is required"),
        ({"url": "http://sb.example.com/mcp/x"}, "url", "must be https"),
        ({"url": "http://127.0.0.1.example.com/mcp"}, "url", "must be https"),
        ({"url": f"https://user:{SECRET}@sb.example.com/"}, "url", "put credentials in headers"),
        ({"url": "sb.example.com"}, "url", "expected a URL"),
        ({"url": "https://sb.example.com:99999"}, "url", "expected a URL"),
        ({"headers": {"X": "${SECRET}"}}, "headers.X", "${SECRET} needs an env_file"),
        (
            {"headers": {"X": "${NOPE}"}, "env_file": "hooks.env"},
            "headers.X",
            "${NOPE} has no value",
        ),
        ({"headers": {"X": "${no pe}"}}, "headers.X", "a reference is written ${NAME}"),
        ({"headers": {"X": f"{SECRET}\r\nY: z"}}, "headers.X", "only printable ASCII"),
        ({"headers": {"Mcp-Session-Id": "x"}}, "headers", "set by the session itself"),
        ({"heders": {}}, "heders", 'unknown key; did you mean "headers"?'),
    ],
)
def test_a_bad_channel_table(home, keys, key, reason):
    problem = only_error(home, channel(**keys))
    assert (problem.table, problem.key) == ("channel.sb", key)
    assert reason in problem.reason
    assert SECRET not in str(problem)


@pytest.mark.parametrize("twin", [URL, "HTTPS://SB.example.com:443/mcp/x/"])
def test_two_channels_cannot_share_an_endpoint(home, twin):
    problem = only_error(home, channel("a"), channel("b", url=twin))
    assert problem.table == "channel.b"
    assert "same endpoint as channel.a" in problem.reason


@pytest.mark.parametrize(
    ("keys", "key", "reason"),
    [
        ({"verify": None}, "verify", "is required"),
        ({"verify": "none"}, "verify", "must be 'bearer', 'hmac-sha256'"),
        ({"env_file": None}, "env_file", "is required"),
        ({"secret": SECRET}, "secret", "to a variable in env_file"),
        ({"secret": "${SECRET}${SECRET}"}, "secret", "exactly one reference"),
        ({"secret": "${PATH}"}, "secret", "${PATH} has no value in"),
        ({"env_file": "gone.env"}, "secret", "${SECRET}: cannot read"),
        ({"verify": "gitea", "signature_header": "X"}, "signature_header", "fixes its headers"),
        ({"verify": "gitlab", "delivery_header": "X"}, "delivery_header", "preset"),
        ({"verify": "standard-webhooks"}, "secret", "the value of ${SECRET} must be whsec_"),
        ({"verify": "bearer", "events": ["push"]}, "events", "needs event_header"),
        ({"verify": "bearer", "signature_prefix": "x"}, "signature_prefix", "hmac-sha256"),
        ({"verify": "bearer", "event_header": "authorization"}, "event_header", "credential"),
        ({"verify": "hmac-sha256"}, "signature_header", "is required"),
        ({"max_body": "100MiB"}, "max_body", "25 MiB ceiling"),
        ({"max_body": "1M"}, "max_body", "B, KiB or MiB"),
        ({"rate_limit": "5/d"}, "rate_limit", '"<n>/m"'),
        ({"events": []}, "events", "cannot be empty"),
        ({"enabled": "false"}, "enabled", "true or false"),
        ({"match": {"action": "opened"}}, "match", "non-empty list"),
        ({"ignore": {"a..b": [1]}}, "ignore", "dotted path"),
    ],
)
def test_a_bad_webhook_table(home, keys, key, reason):
    problem = only_error(home, "# a comment", webhook(**keys))
    assert problem[:4] == (str(home.config), 2, "webhook.gh", key)
    assert reason in problem.reason
    assert SECRET not in str(problem)


@pytest.mark.parametrize(
    ("verify", "value"),
    [
        ("standard-webhooks", "QUJD" * 8),
        ("standard-webhooks", "whsec_" + "QUJD" * 7),
        ("standard-webhooks", "whsec_" + "QUJD" * 22),
        ("standard-webhooks", "whsec_" + "QUJD" * 8 + "QQ"),
        ("standard-webhooks", "whsec_" + "QUJ-" * 8),
        ("url-secret", "x" * 31),
    ],
)
def test_a_secret_in_the_wrong_form_is_named_but_not_echoed(home, verify, value):
    home.write("hooks.env", f"SECRET={value}\n")
    problem = str(only_error(home, webhook(verify=verify)))
    assert "${SECRET}" in problem
    assert value not in problem


def test_standard_webhooks_takes_no_event_header(home):
    home.write("hooks.env", f"SECRET=whsec_{'QUJD' * 8}\n")
    assert (
        only_error(home, webhook(verify="standard-webhooks", event_header="X")).key
        == "event_header"
    )


@pytest.mark.parametrize(
    ("harness", "key", "reason"),
    [
        (job(triggers=["channel.nope"]), "triggers", "no [channel.nope] is declared"),
        (job(triggers=["gh"]), "triggers", 'webhook.<name>; did you mean "webhook.gh"?'),
        (job(triggers=["webhook.gh"] * 2), "triggers", "listed twice"),
        (job(triggers=[]), "triggers", "cannot be empty"),
        (job(triggers="webhook.gh"), "triggers", "expected a list"),
        (agent(prompt=None), "triggers", "needs a prompt or prompt_file"),
        (agent(prompt=None, schedule="@daily"), "schedule", "needs a prompt or prompt_file"),
        (job(enabled=True), "enabled", "cannot be true with triggers"),
        (job(enabled=True, schedule="@daily"), "enabled", "cannot be true with schedule"),
        (job(restart="always"), "restart", "would rerun it"),
        (job(restart="unless-stopped"), "restart", "would rerun it"),
        (resident(timeout="1m"), "timeout", "schedule or triggers"),
        (resident(on_overlap="skip"), "on_overlap", "schedule or triggers"),
        (resident(keep_runs=5), "keep_runs", "schedule or triggers"),
        (resident(workspace_files=True), "workspace_files", "schedule or triggers"),
        (resident(hours_shutdown="immediate"), "hours_shutdown", "needs operating_hours"),
        (job(catch_up=True), "catch_up", "nothing can be missed"),
        (job(hours_shutdown="immediate"), "hours_shutdown", "only to a resident"),
        (job(hours_shutdown_timeout="1m"), "hours_shutdown_timeout", "only to a resident"),
        (job(schedule="@daily", operating_hours="09:00-17:00"), "operating_hours", "schedule"),
        (job(schedule="daily"), "schedule", "five cron fields"),
        (job(timeout=90), "timeout", "in quotes"),
        (job(timeout="90"), "timeout", "expected a duration"),
        (job(keep_runs=0), "keep_runs", "greater than or equal to 1"),
        (job(keep_runs=True), "keep_runs", "whole number"),
        (job(argv=None), "argv", "is required for a command"),
        (job(argv=[]), "argv", "expected a program"),
        (job(argv="make test"), "argv", "expected a list"),
        (job(argv=["a", 1]), "argv[1]", "expected a string"),
        (job(prompt="x"), "prompt", "applies only to agents"),
        (agent(argv=["x"]), "argv", "an agent takes args"),
        (agent(prompt=" "), "prompt", "cannot be empty"),
        (agent(prompt="é" * 65536), "prompt", "too long for one argument"),
        (agent(prompt_file="hooks.env"), "prompt_file", "cannot be combined with prompt"),
        (agent(prompt=None, prompt_file="gone.md"), "prompt_file", "No such file"),
        (agent(prompt=None, triggers=None, model="m"), "model", "needs a prompt"),
        (agent(harness="claude"), "harness", "must be 'claude-code'"),
        (agent(promt="x"), "promt", 'did you mean "prompt"?'),
        (agent(harness="codex", max_cost_per_day=5), "max_cost_per_day", "reports no cost"),
        (job(max_cost_per_day=5), "max_cost_per_day", "reports no cost"),
        (job(prompt_template="{{payload}}"), "prompt_template", "bad placeholder {{payload}}"),
        (
            job(queue_key="{{trigger_event}}", on_overlap="skip"),
            "queue_key",
            'on_overlap = "queue"',
        ),
        (job(queue_key="number"), "queue_key", "needs a placeholder"),
        (job(queue_limit=5), "queue_limit", "needs queue_key"),
        (job(supersede_on_update=True), "supersede_on_update", "needs queue_key"),
        (job(workspace_clone=f"https://{SECRET}@x.example/r"), "workspace_clone", "credentials"),
        (job(workspace_clone=f"git+HTTPS://{SECRET}@x/r"), "workspace_clone", "credentials"),
        (job(workspace_clone=f"https://x/r?token={SECRET}"), "workspace_clone", "credentials"),
        (job(workspace_setup=["make"]), "workspace_setup[0]", "expected a list"),
    ],
    ids=lambda value: value[-40:],
)
def test_a_bad_harness_table(home, harness, key, reason):
    problem = only_error(home, harness, webhook())
    assert problem[1:4] == (1, "harness.review", key)
    assert reason in problem.reason
    assert SECRET not in str(problem)


def test_cmd_beside_triggers_points_to_argv_and_to_the_missing_prompt(home):
    with pytest.raises(ConfigError) as refusal:
        home.load(webhook(), table("harness", "review", cmd="make", triggers=["webhook.gh"]))
    reason = next(problem.reason for problem in refusal.value.problems if problem.key == "cmd")
    assert 'harness = "command" with argv' in reason
    assert "no prompt or prompt_file" in reason


def test_a_triggered_harness_cannot_be_in_a_profile(home):
    problem = only_error(home, webhook(), job(), table("profile", "day", harnesses=["review"]))
    assert (problem.table, problem.key) == ("profile.day", "harnesses")
    assert "harness.review has a schedule or triggers" in problem.reason


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[server]\nwebhook_tls_cert_file = "c"', "1: server: webhook_tls_key_file: is required"),
        ('[server]\nwebhook_listen = "8484"', "1: server: webhook_listen: expected HOST:PORT"),
        ('[server]\nharness_d = "gone"', "1: server: harness_d: cannot list the folder"),
        ('[[server.key]]\nkey = "x"\n', "1: server.key: key: expected a line from a .pub file"),
        ("\n[webhooks.gh]", '2: webhooks: unknown table; did you mean "webhook"?'),
        ("[webhook.'a.b']", "1: webhook.a.b: a name is up to 64"),
        ("[harness.'../up']", "1: harness.../up: a name is up to 64"),
        ("[[harness]]", "1: harness: expected tables such as"),
        ('[harness]\nharness = "command"', "2: harness.harness: expected a table"),
        ("server = 1", "1: server: expected a table"),
        ('[project]\nname = "x"', "1: project: belongs in a repository's own"),
    ],
)
def test_a_bad_top_level_table(home, text, message):
    assert str(only_error(home, text)).startswith(f"{home.config}:{message}")


def test_a_flag_that_the_agent_lacks_draws_a_warning(home):
    [warning] = home.load(webhook(), agent(harness="codex", max_turns=3)).warnings
    assert warning.endswith(
        "harness.review: max_turns: codex has no flag for this, so it has no effect"
    )


def test_a_key_that_was_removed_is_ignored_with_a_warning(home):
    [warning] = home.load(webhook(), agent(harness="crush", quiet=True)).warnings
    assert "harness.review: quiet: is no longer a key, so delete it" in warning

"""What the relay lets through, in each direction, and what the sandbox learns of the key."""

import json
import ssl
from ipaddress import ip_address
from pathlib import Path

import pytest
from cryptography import x509

from harness.agents import AGENTS
from harness.agents.base import Options
from harness.agents.relaying import NotRelayed
from tests.execution.bench import shell
from tests.relay.agent import KEY, relayed
from tests.relay.provider import Provider
from tests.support.home import until
from tests.support.tls import write_certificate

RECORDED = Path(__file__).with_name("recorded")
"""What gemini 0.72.0 and opencode 1.19.5 sent, with long text and lists cut from each body."""
NEEDLESS_HEADERS = {
    "accept-encoding",
    "accept-language",
    "sec-fetch-mode",
    "x-gemini-api-privileged-user-id",
}
COUNT_KEYS = f"cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline | grep -c '{KEY[:-1]}[e]'; true"


async def test_the_provider_gets_the_key_and_no_step_in_the_sandbox_does(bench, home, provider):
    outside = [shell("echo $ANTHROPIC_API_KEY > ~/outside")]
    env = {"COPY": f"Bearer {KEY}", "ANTHROPIC_CUSTOM_HEADERS": f"A: b\nGateway-Key: {KEY}"}
    steps = {"workspace_setup": [shell(COUNT_KEYS)], "success_check": [shell(COUNT_KEYS)]}
    script = f"{COUNT_KEYS}; echo $COPY; status -H 'anthropic-beta: x' -H 'x-gateway-target: y'"
    ending = await bench.run(relayed(home, provider, script, env=env, after=outside, **steps))

    assert ending.outcome == "success"
    placeholder = "harness-placeholder-for-ANTHROPIC_API_KEY"
    assert bench.printed() == ["0", "0", f"Bearer {placeholder}", "200", "0"]
    [headers] = (request.headers for request in provider.requests)
    assert (headers["x-api-key"], headers["gateway-key"], headers["a"]) == (KEY, KEY, "b")
    assert (headers["anthropic-beta"], "x-gateway-target" in headers) == ("x", False)
    assert (home.path / "outside").read_text() == f"{KEY}\n"


async def test_another_providers_key_stays_out_unless_it_is_passed_by_name(bench, home, provider):
    env = {"OPENAI_API_KEY": "sk-0ther0ther0ther0ther", "COPY": "sk-0ther0ther0ther0ther"}
    env |= {"GROQ_API_KEY": "wanted-by-tests", "TRACKER_API_KEY": "for-a-tool", "OPENAI_ORG": "a"}
    script = "; ".join(f"echo ${name}" for name in env)
    await bench.run(relayed(home, provider, script, env=env, pass_env=["GROQ_API_KEY"]))
    hidden = ["harness-placeholder-for-OPENAI_API_KEY"] * 2
    assert bench.printed() == [*hidden, "[masked GROQ_API_KEY]", "[masked TRACKER_API_KEY]", "a"]
    assert "withheld from the agent: OPENAI_API_KEY;" in str(bench.lines())


async def test_a_key_in_opencodes_own_config_stays_out(bench, home, provider):
    config = {"provider": {"anthropic": {"options": {"apiKey": KEY}}}}
    table = relayed(home, provider, "echo $OPENCODE_CONFIG_CONTENT", harness="opencode")
    home.write(
        "agent.env", f"ANTHROPIC_API_KEY={KEY}\nOPENCODE_CONFIG_CONTENT={json.dumps(config)}"
    )
    await bench.run(table)
    options = json.loads(bench.printed()[0])["provider"]["anthropic"]["options"]
    assert options["apiKey"] == "harness-placeholder-for-ANTHROPIC_API_KEY"


async def test_the_relay_is_reached_directly_through_the_proxy_or_by_a_tunnel(
    bench, home, provider
):
    script = "status; status --noproxy ''; status --noproxy '' --proxytunnel"
    await bench.run(relayed(home, provider, script))
    assert bench.printed() == ["200"] * 3


async def test_other_calls_are_refused_and_the_log_says_why(bench, home, provider):
    script = """
        for ROUTE in /v1/files /v1/messages/batches /v1/messages/../files '/v1/messages?key=x'
        do status --path-as-is; done; ROUTE=
        ANTHROPIC_BASE_URL=${ANTHROPIC_BASE_URL%/*}/openai ROUTE=/responses status
        status -X GET
        ANTHROPIC_API_KEY=a-strangers-key status
        status -d not-json
        MODEL='m","background":"yes' status
        status -H 'Transfer-Encoding: chunked'
        status -H 'Content-Length: 67108865'
    """
    ending = await bench.run(relayed(home, provider, script))
    assert bench.printed() == [*["404"] * 5, "501", "401", "400", "400", "411", "413"]
    assert (provider.requests, ending.spend) == ([], {"cost_usd": 0})
    assert "relay: does not forward /anthropic/v1/files" in bench.lines()
    assert "relay: refused a key that is not the run's" in bench.lines()


async def test_a_listed_gateway_is_still_reached_only_by_the_relay(bench, home, provider):
    hosts = [f"{name}:{provider.server_port}" for name in ("127.0.0.1", "localhost", "127.1")]
    script = "; ".join(f"ANTHROPIC_BASE_URL={host} status" for host in hosts)
    await bench.run(relayed(home, provider, f"{script}; status", sandbox_hosts=hosts))
    assert (bench.printed(), len(provider.requests)) == (["403", "403", "403", "200"], 1)
    assert f"sandbox: refused {hosts[0]}, which only the relay may reach" in bench.lines()


async def test_an_error_is_passed_on_without_the_key_and_costs_nothing(bench, home, provider):
    provider.reply = 429, {"error": f"{KEY} is over its limit"}
    ending = await bench.run(relayed(home, provider, "ask -i | cat"))
    status, *rest = bench.printed()
    assert (status.split()[1], ending.spend) == ("429", {"cost_usd": 0})
    assert rest == [
        *("content-type: application/json", "retry-after: 7", ""),
        '{"error": "harness-placeholder-for-ANTHROPIC_API_KEY is over its limit"}',
    ]


async def test_an_error_is_passed_on_without_a_gateways_secrets(bench, home, provider):
    header, query = "9fK2mQ7xT4bW1zR8", "4hJ6nP3vY8cX5aS2"
    provider.reply = 401, {"error": f"{header} and {query} have expired"}
    env = {
        "ANTHROPIC_CUSTOM_HEADERS": f"Gateway-Key: Bearer {header}",
        "ANTHROPIC_BASE_URL": f"{provider.url}?token={query}",
    }
    await bench.run(relayed(home, provider, "ask > error", env=env))
    error = json.loads((home.path / "work/error").read_text())["error"]
    assert error == "[masked gateway-key] and [masked URL] have expired"


async def test_an_answer_is_passed_on_as_it_arrives(bench, home, provider):
    provider.goes_on.clear()
    handle = bench.start(relayed(home, provider, "ask"))
    await until(lambda: b"message_start" in handle.output.scrollback)
    assert b"message_stop" not in handle.output.scrollback
    provider.goes_on.set()
    await handle.wait()
    assert b"message_stop" in handle.output.scrollback


@pytest.mark.parametrize("variable", ["CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN"])
async def test_a_token_goes_to_a_gateway_under_its_own_path(bench, home, provider, variable):
    env = {"ANTHROPIC_API_KEY": None, variable: KEY, "ANTHROPIC_BASE_URL": f"{provider.url}/llm/"}
    script = f'ROUTE="/v1/messages?beta=true" status -H "Authorization: Bearer ${variable}"'
    await bench.run(relayed(home, provider, script, env=env))
    [request] = provider.requests
    assert request.path == "/llm/v1/messages?beta=true"
    assert request.headers["authorization"] == f"Bearer {KEY}"


async def test_it_goes_through_the_daemons_proxy(bench, home, provider):
    home.environ["HTTP_PROXY"] = provider.url.replace("//", "//me:pass@")
    gateway = f"http://0.0.0.0:{provider.server_port}"  # not loopback by its name
    await bench.run(relayed(home, provider, "status", env={"ANTHROPIC_BASE_URL": gateway}))
    [request] = provider.requests
    assert request.path == f"{gateway}/v1/messages"
    assert request.headers["proxy-authorization"] == "Basic bWU6cGFzcw=="


async def test_it_trusts_a_private_authority_only_once_that_is_named(bench, home):
    certificate, key = write_certificate(home, x509.IPAddress(ip_address("127.0.0.1")))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    provider = Provider()
    provider.socket = context.wrap_socket(provider.socket, server_side=True)
    provider.url = provider.url.replace("http:", "https:")
    with provider:
        refused = await bench.run(relayed(home, provider, "status"))
        named = {"NODE_EXTRA_CA_CERTS": certificate}
        await bench.run(relayed(home, provider, "status", env=named), 2)
        home.environ["SSL_CERT_FILE"] = str(certificate)
        await bench.run(relayed(home, provider, "status"), 3)

    assert [bench.printed(run_id) for run_id in (1, 2, 3)] == [["502"], ["200"], ["200"]]
    assert ("CERTIFICATE_VERIFY_FAILED" in str(bench.lines()), refused.spend["cost_usd"]) == (
        True,
        0,
    )


@pytest.mark.parametrize(
    ("keys", "env", "notes"),
    [({"relay": False}, {}, 0), ({}, {"CLAUDE_CODE_USE_BEDROCK": "1"}, 1)],
    ids=["turned off", "Bedrock"],
)
async def test_without_it_the_agent_holds_its_key(bench, home, provider, keys, env, notes):
    script = 'status; echo "$*" | grep -o "budget-usd 2"'
    ending = await bench.run(relayed(home, provider, script, env=env, max_cost_per_run=2, **keys))
    assert (bench.printed(), ending.spend) == (["200", "budget-usd 2"], None)
    assert provider.requests[0].headers["x-api-key"] == KEY
    assert str(bench.lines()).count("relay: not used, as env_file sets CLAUDE_CODE_USE") == notes


@pytest.mark.parametrize(
    ("kind", "env", "options", "reason"),
    [
        ("claude-code", {"CLAUDE_CONFIG_DIR": "/srv/login"}, {}, "has no ANTHROPIC_API_KEY or"),
        ("codex", {"CODEX_HOME": "/srv/login"}, {}, "has no CODEX_API_KEY"),
        ("codex", {"CODEX_API_KEY": KEY}, {"args": ["-c", "model_provider=a"]}, "args choose"),
        ("gemini", {"GOOGLE_GENAI_USE_VERTEXAI": "true"}, {}, "sets GOOGLE_GENAI_USE_VERTEXAI"),
        ("opencode", {"OPENAI_API_KEY": KEY}, {"model": "openrouter/a"}, "provider openrouter"),
        ("opencode", {"OPENAI_API_KEY": KEY}, {"model": "google/a"}, "has no .*GEMINI_API_KEY"),
        ("opencode", {"OPENAI_API_KEY": KEY, "OPENROUTER_API_KEY": KEY}, {}, "sets OPENROUTER"),
    ],
)
def test_some_sign_ins_are_not_relayed(kind, env, options, reason):
    with pytest.raises(NotRelayed, match=reason):
        AGENTS[kind].relay_setup(env, Options(**options), "http://relay")


@pytest.mark.parametrize("file", sorted(RECORDED.glob("*.json")), ids=lambda file: file.stem)
async def test_the_real_agents_requests_are_forwarded_and_priced(bench, home, provider, file):
    recorded = json.loads(file.read_text())
    gateway = provider.url if "/v1" in recorded["path"] else f"{provider.url}/v1"
    env = {recorded["key_variable"]: KEY, recorded["url_variable"]: gateway}
    table = relayed(home, provider, "curl -s -o /dev/null -K call", env=env, **recorded["keys"])
    options = [
        ("url", f"127.0.0.1:31280{recorded['path']}"),
        ("data", json.dumps(recorded["body"])),
        *(("header", f"{name}: {value}") for name, value in recorded["headers"].items()),
    ]
    home.write("~/work/call", "".join(f"{name} = {json.dumps(value)}\n" for name, value in options))
    ending = await bench.run(table)

    [request] = provider.requests
    assert request.body == recorded["body"]
    assert provider.url + request.path == f"{gateway}/{recorded['path'].split('/', 2)[2]}"
    placeholder = f"harness-placeholder-for-{recorded['key_variable']}"
    expected = {
        name: value.replace(placeholder, KEY) for name, value in recorded["headers"].items()
    }
    dropped = {name for name, _ in expected.items() - request.headers.items()}
    assert dropped <= NEEDLESS_HEADERS
    assert (ending.spend["input_tokens"], ending.spend["output_tokens"]) == (100_000, 10_000)
    lines = [line for line in bench.lines() if not line.startswith(("withheld", "gemini's"))]
    assert (ending.spend["cost_usd"], lines) == (recorded["cost_usd"], [])

"""`harness webhook add` and `harness webhook send`."""

import stat

import pytest

from harness import load_config
from harness.schemes import SCHEMES
from tests.payloads.test_templates import event
from tests.support.clock import FakeClock
from tests.support.home import SECRET
from tests.support.tables import LISTEN, job, webhook
from tests.support.tls import tls_listener


@pytest.mark.parametrize("verify", SCHEMES)
async def test_a_source_that_was_just_added_takes_what_is_sent_to_it(rig, home, verify):
    rig.clock = FakeClock.at_real_time()
    await rig.start(LISTEN, webhook(), job())
    flags = ["--signature-header", "X-Sig"] if verify == "hmac-sha256" else []
    added = await home.cli(
        "webhook", "add", "new-1", "--verify", verify, "--harness", "review", *flags
    )

    table = load_config(home.config).sources["webhook.new-1"]
    assert rig.url + table.path("new-1") in added.stdout
    assert table.secret.get_secret_value() not in added.stdout + home.config.read_text()
    body = home.write("body.json", '{"number": 5}')
    sent = await home.cli("webhook", "send", "new-1", "--body", body)
    status = 200 if verify == "slack" else 202
    assert (sent.returncode, sent.stdout) == (0, f"{status} fired: review started run 1\n")
    assert home.event("review", 1)["webhook"]["body"] == {"number": 5}


async def test_add_changes_only_what_it_must_and_binds_a_harness_in_a_drop_in(home):
    main = home.configure('# mine\r\n[server]\r\nharness_d = "d"\r\n').read_bytes()
    drop_in = home.write("d/a.toml", text := job(schedule="@daily") + "# the end\n")
    env_file = home.write("hooks.env", f"GH_SECRET={SECRET}", mode=0o644)
    added = await home.cli(
        "webhook", "add", "gh", "--verify", "gitea", "--harness", "review", "--events", "a,b"
    )

    assert home.config.read_bytes() == main + (
        b'\r\n[webhook.gh]\r\nverify = "gitea"\r\nevents = ["a", "b"]\r\n'
        b'subject = "auto"\r\nenv_file = "hooks.env"\r\nsecret = "${GH_SECRET_NEW}"\r\n'
        b"# A delivery that is refused may never be sent again.\r\n"
        b'max_body = "25MiB"\r\nrate_limit = "0"\r\nwait_when_busy = true\r\n'
    )
    assert drop_in.read_text() == text.replace("# the end", 'triggers = ["webhook.gh"]\n# the end')
    assert env_file.read_text().startswith(f"GH_SECRET={SECRET}\nGH_SECRET_NEW=")
    assert stat.S_IMODE(env_file.stat().st_mode) == 0o600
    assert "There is no listener" in added.stdout


async def test_init_labels_runs_as_add_does(home):
    home.config.unlink(missing_ok=True)
    await home.cli("init")
    source = load_config(home.config).sources["webhook.hello"]
    assert source.subject_of(event(b'{"title": "Fix the importer"}')) == "Fix the importer"


async def test_add_says_when_the_route_is_unbound(home):
    assert "It is unbound" in (await home.cli("webhook", "add", "gh", "--verify", "github")).stdout
    assert list(load_config(home.config).sources) == ["webhook.gh"]


@pytest.mark.parametrize(
    ("args", "reason"),
    [
        (["gh", "--verify", "github"], "is already declared"),
        (["new", "--verify", "hmac-sha256"], "signature_header: is required"),
        (["a b", "--verify", "github"], "a name is up to 64"),
        (["new", "--verify", "github", "--harness", "nope"], 'no harness is named "nope"'),
    ],
)
async def test_a_refused_add_writes_nothing(home, args, reason):
    home.configure(webhook(), job())
    before = {file: file.read_bytes() for file in home.config.parent.iterdir()}
    failed = await home.cli("webhook", "add", *args)
    assert (failed.returncode, reason in failed.stderr) == (1, True)
    assert {file: file.read_bytes() for file in home.config.parent.iterdir()} == before


async def test_send_explains_each_answer(rig, home):
    sources = webhook(events=["push"], rate_limit="1/h"), webhook("unbound")
    await rig.start(tls_listener(home), *sources, job())

    async def send(*args):
        sent = await home.cli("webhook", "send", *args)
        return sent.returncode, sent.stdout.strip()

    ignored = '202 ignored: refused by events: the event was "ping"; wants push'
    assert await send("gh", "--event", "ping") == (0, ignored)
    assert await send("gh") == (0, "202 fired: review started run 1")
    assert (await send("gh"))[1].startswith("429 rate_limited: the route is over its rate_limit")
    status, told = await send("unbound")
    assert (status, "no harness binds it" in told) == (1, True)
    assert (await home.json("webhook", "send", "nope"))["error"] == "unknown_source"


async def test_add_and_send_know_a_name_and_an_id_in_the_body(rig, home):
    await rig.start(LISTEN, webhook(), job())
    flags = "--verify hmac-sha256 --signature-header X --signature-encoding base64 --events a"
    flags += " --event-path type.name --delivery-path meta.id --accept-status 200 --harness review"
    await home.cli("webhook", "add", "shop", *flags.split())
    sent = await home.json("webhook", "send", "shop")
    assert (sent["status"], sent["decision"]) == (200, "fired")
    await rig.ended()
    assert home.event("review", 1)["webhook"]["body"]["meta"]["id"] == sent["event_id"]


async def test_slack_makes_its_own_secret_and_send_can_play_a_slash_command(rig, home):
    rig.clock = FakeClock.at_real_time()
    await rig.start(LISTEN, webhook(), job())
    added = await home.cli("webhook", "add", "chat", "--verify", "slack", "--harness", "review")
    assert "paste it as the value of CHAT_SECRET" in added.stdout
    sent = await home.cli("webhook", "send", "chat", "--event", "/deploy")
    assert (sent.returncode, sent.stdout) == (0, "200 fired: review started run 1\n")


async def test_add_finds_the_daemon_through_a_link_to_its_config(rig, home):
    await rig.start(LISTEN, webhook(), job())
    (link := home.config.parent.with_name("linked")).symlink_to(home.config.parent)
    flags = "--verify", "github", "--config", link / home.config.name
    assert (await home.json("webhook", "add", "new", *flags))["url"] == f"{rig.url}/hooks/new"

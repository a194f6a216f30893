"""What `harness doctor` finds on a forge."""

from ipaddress import ip_address

import pytest
from cryptography import x509

from harness.config.loader import load_config
from harness.recipes.doctor import check_forges
from tests.forges.mock import REPO, TOKEN, Fault
from tests.recipes.adding import add
from tests.support.tls import write_certificate


def findings(home):
    return list(check_forges(load_config(home.config)))


def edit_env(home, forge, old, new):
    path = home.config.with_name(f"{forge.kind}.env")
    path.write_text(path.read_text().replace(old, new))


def test_a_sound_forge_has_no_finding_and_is_only_read(home, forge):
    add(home, forge)
    add(home, forge, "fix")
    forge.requests.clear()
    assert findings(home) == []
    assert {request.method for request in forge.requests} == {"GET"}
    assert sum(request.path.endswith("/hooks") for request in forge.requests) == 1


@pytest.mark.parametrize("is_running", [False, True])
async def test_a_revoked_token_is_one_error(home, github, rig, is_running):
    add(home, github, hook_url=None)
    add(home, github, "fix", hook_url=None)
    edit_env(home, github, TOKEN, "a-revoked-token-0123456789")
    if is_running:
        await rig.start()
    done = await home.cli("doctor")
    assert done.returncode == 1
    assert done.stdout.count("fix: correct the forge's address or token in") == 1
    assert "the token is wrong or has expired" in done.stdout
    assert "a-revoked-token" not in done.stdout + done.stderr


@pytest.mark.parametrize("change", ["no webhook", "turned off", "does not send"])
def test_a_changed_webhook_is_found_and_its_fix_works(home, forge, change):
    add(home, forge, "fix", name="helper")
    hooks = forge.hooks[REPO]
    if change == "no webhook":
        hooks.clear()
    elif change == "turned off":
        hooks[0] |= {"active": False, "alert_status": "disabled"}
    else:
        hooks[0] |= {"events": ["push"], "note_events": False}
    [finding] = findings(home)
    assert (finding.check, finding.fix) == ("forge_webhook", "run `harness add fix --name helper`")
    assert change in finding.message
    add(home, forge, "fix", name="helper")
    assert findings(home) == []


def test_one_lost_repository_does_not_hide_another_s_fault(home, forge):
    forge.create("team/lib")
    add(home, forge, repos=[REPO, "team/lib"])
    (forge.folder / f"{REPO}.git").rename(forge.folder / "elsewhere")
    forge.hooks["team/lib"].clear()
    assert [finding.check for finding in findings(home)] == ["forge_repository", "forge_webhook"]


def test_a_token_that_cannot_tell_who_may_write(home, forge):
    add(home, forge, hook_url=None)
    forge.roles["bot"] = "read"
    [finding] = findings(home)
    assert f"cannot tell who may write to {REPO}" in finding.message


def test_an_outage_is_not_blamed_on_the_token(home, github):
    add(home, github)
    github.faults.append(Fault(503, path=REPO))
    assert [finding.check for finding in findings(home)] == ["forge_down"]


def test_a_poll_that_was_written_by_hand_is_checked_with_its_own_certificate(home, github):
    certificate, key = write_certificate(home, x509.IPAddress(ip_address("127.0.0.1")))
    github.use_tls(certificate, key)
    variables = f"FORGE=github\nFORGE_URL={github.url}\nFORGE_TOKEN={TOKEN}\n"
    home.write("forge.env", f"{variables}SSL_CERT_FILE={certificate}\n")
    home.configure(f"""
        [poll.forge]
        argv = ["harness", "forge", "poll", "--repo", "{REPO}", "--repo=team/gone"]
        env_file = "forge.env"
    """)
    [finding] = findings(home)
    assert (finding.check, finding.subject) == ("forge_repository", "poll.forge")
    assert "team/gone" in finding.message

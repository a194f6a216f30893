"""The cockpit over SSH, with OpenSSH's own client and keys made for the test."""

import asyncio
import shutil
import socket
import stat
from subprocess import DEVNULL, PIPE

import asyncssh
import pytest

from harness.daemon.operations import COMMANDS
from harness.model.errors import HarnessError
from harness.protocol.client import Client
from tests.cockpit.driver import SSH
from tests.cockpit.terminal import LEAVES_THE_ALTERNATE_SCREEN, run_in_terminal
from tests.support.tables import job, webhook

CLIENT = shutil.which("ssh")
pytestmark = pytest.mark.skipif(CLIENT is None, reason="OpenSSH's ssh is not installed")


class Operators:
    def __init__(self, rig):
        self.rig, self.home, self.public = rig, rig.home, {}
        for name in ("owner", "viewer", "stranger"):
            key = asyncssh.generate_private_key("ssh-ed25519")
            self.home.write(f"~/keys/{name}", key.export_private_key())
            self.public[name] = key.export_public_key().decode().strip()

    def config(self, full=("owner",), read_only=("viewer",)):
        entries = [
            f'[[server.key]]\nkey = "{self.public[name]}"\nread_only = {flag}'
            for names, flag in ((full, "false"), (read_only, "true"))
            for name in names
        ]
        return (SSH, *entries, webhook(), job())

    def argv(self, name, *flags, command=(), new_hosts="accept-new"):
        port = self.rig.daemon.status()["ssh_listen"].rpartition(":")[2]
        options = (
            *("BatchMode=yes", "IdentitiesOnly=yes", "IdentityAgent=none", "HostKeyAlias=harness"),
            *(f"UserKnownHostsFile={self.home.path}/known_hosts", "GlobalKnownHostsFile=/dev/null"),
            *(f"StrictHostKeyChecking={new_hosts}", "ExitOnForwardFailure=yes"),
        )
        return [
            *(CLIENT, "-F", "/dev/null", "-p", port, "-i", str(self.home.path / "keys" / name)),
            *(f"-o{option}" for option in options),
            *(*flags, "anyone@127.0.0.1", *command),
        ]

    def login(self, name):
        return run_in_terminal(self.home, *self.argv(name))

    async def refusal(self, *args, **options):
        """What the client says, having failed."""
        pipes = {"stdin": DEVNULL, "stdout": PIPE, "stderr": PIPE, "env": self.home.environ}
        process = await asyncio.create_subprocess_exec(*self.argv(*args, **options), **pipes)
        out, err = await process.communicate()
        assert process.returncode != 0
        assert out == b""
        return err.decode()


@pytest.fixture
async def operators(rig):
    operators = Operators(rig)
    await rig.start(*operators.config())
    return operators


async def test_two_operators_share_a_daemon_and_only_one_can_act(rig, operators):
    async with operators.login("owner") as owner, operators.login("viewer") as viewer:
        await owner.wait_for("● ssh")
        await viewer.wait_for("● read-only")
        viewer.type("r3")
        await viewer.wait_for("Nothing has run yet")
        assert await rig.runs() == []
        owner.type("r")
        await owner.wait_for("Run review now?")
        owner.type("y")
        await viewer.wait_for("✓ success")

        assert "─" * 150 not in owner.text
        owner.process.terminal.resize(50, 200)
        await owner.wait_for("─" * 150)

        owner.type("q")
        assert await owner.ended == 0
        await rig.stop()
        assert await viewer.ended == 1
        assert LEAVES_THE_ALTERNATE_SCREEN in viewer.raw
        assert "the daemon has stopped" in viewer.text


async def test_a_read_only_key_sees_the_inbox_and_cannot_clear_it(rig, home):
    operators = Operators(rig)
    home.write("~/exit", "3")
    await rig.start(*operators.config(), job("gated", approval=True))
    await rig.deliver()
    await rig.ended()
    async with operators.login("viewer") as viewer:
        await viewer.wait_for("Inbox (2)")
        viewer.type("0*")
        await viewer.wait_for("2 marked")
        for key, action in zip("AxrX", ("approve", "cancel", "retry", "set aside"), strict=True):
            viewer.type(key)
            await viewer.wait_for(f"Cannot {action}")
    assert [item["check"] for item in await rig.call("inbox")] == ["approval_wanted", "kept_events"]


async def test_an_unlisted_key_is_refused_and_no_password_is_asked_for(operators):
    assert "Permission denied (publickey)" in await operators.refusal("stranger")


async def test_a_login_gets_the_cockpit_and_nothing_else(rig, home, operators):
    own_listener, marker = rig.url.removeprefix("http://"), home.path / "marker"
    requests = (
        (["-T"], ["touch", str(marker)], "exec request failed"),
        (["-tt"], ["touch", str(marker)], "exec request failed"),
        (["-s"], ["sftp"], "subsystem request failed"),
        (["-T"], [], "the cockpit needs a terminal"),
        (["-W", own_listener], [], "stdio forwarding failed"),
        (["-N", "-R", f"127.0.0.1:0:{own_listener}"], [], "remote port forwarding failed"),
        (["-N", "-R", f"{marker}:{own_listener}"], [], "remote port forwarding failed"),
    )
    for flags, command, failure in requests:
        assert failure in await operators.refusal("owner", *flags, command=command)
    assert not marker.exists()


async def test_a_read_only_login_cannot_forward_its_way_to_the_control_socket(rig, home, operators):
    # Not with OpenSSH, which can ask for this in one step only since 9.4.
    port = int(rig.daemon.status()["ssh_listen"].rpartition(":")[2])
    keys = {"client_keys": [home.path / "keys/viewer"], "agent_path": None, "known_hosts": None}
    async with asyncssh.connect("127.0.0.1", port, config=None, username="a", **keys) as login:
        with pytest.raises(asyncssh.ChannelOpenError):
            await login.open_unix_connection(str(home.paths.socket))


async def test_a_key_that_a_reload_removes_is_logged_out_and_stays_out(rig, operators):
    async with operators.login("owner") as owner:
        await owner.wait_for("● ssh")
        await rig.reload(*operators.config(full=()))
        assert await owner.ended == 1
    assert LEAVES_THE_ALTERNATE_SCREEN in owner.raw
    assert "this key's access has changed" in owner.text
    assert "Permission denied" in await operators.refusal("owner")


async def test_the_host_key_is_private_and_outlasts_a_restart(rig, home, operators):
    await operators.refusal("owner", "-T")
    await rig.restart()
    assert "needs a terminal" in await operators.refusal("owner", "-T", new_hosts="yes")
    assert stat.S_IMODE((home.paths.state / "ssh_host_ed25519_key").stat().st_mode) == 0o600


async def test_a_key_file_admits_plain_lines_and_not_those_with_options(rig, home):
    operators = Operators(rig)
    owner, stranger = operators.public["owner"], operators.public["stranger"]
    home.write("authorized_keys", f"# Ours.\n{owner} a laptop\r\nno-pty {stranger}\n")
    await rig.start(SSH + 'authorized_keys_file = "authorized_keys"')
    assert "needs a terminal" in await operators.refusal("owner", "-T")
    assert "Permission denied" in await operators.refusal("stranger", "-T")


async def test_the_daemon_itself_refuses_every_change_from_a_read_only_login(rig, operators):
    ours, theirs = socket.socketpair()
    rig.daemon.listeners.ssh.cockpits.serve(ours, "read_only")
    client = await Client.open(theirs)
    for operation in COMMANDS:
        with pytest.raises(HarnessError) as refusal:
            await client.call(operation)
        assert refusal.value.code == "read_only"
    await client.close()

"""What a sandboxed run can see, change and reach, as told from inside."""

import asyncio
import os
import sys
from contextlib import AsyncExitStack

import psutil
import pytest

from harness.daemon.doctor.agents import check_agent
from harness.daemon.doctor.runs import check_start
from harness.execution.sandbox.bubblewrap import HOME
from harness.model.records import Outcome
from tests.execution.bench import install, shell, shim_of
from tests.queue.pulls import KEY
from tests.support.daemon_process import daemon_process
from tests.support.home import until
from tests.support.processes import is_alive
from tests.support.tables import LISTEN, agent, job, webhook


@pytest.fixture(autouse=True)
def bubblewrap(home):
    install(home, "bwrap", "curl")


def boxed(script, **keys):
    return job(**{"sandbox": True, "workspace": True, "argv": shell(script)} | keys)


@pytest.fixture
async def serve():
    """Starts servers on loopback. Each gives one answer, and keeps all that it is sent."""

    async def start(answer):
        async def attend(reader, writer):
            heard.append(head := await reader.readuntil(b"\r\n\r\n"))
            body = await reader.readexactly(4) if head.startswith(b"POST") else b""
            writer.write(f"HTTP/1.1 200 OK\r\n\r\n{answer}\n".encode())
            writer.write_eof()
            heard.append(body + await reader.read())
            writer.close()

        heard = []
        server = await stack.enter_async_context(await asyncio.start_server(attend, "127.0.0.1"))
        return server.sockets[0].getsockname()[1], heard

    async with AsyncExitStack() as stack:
        yield start


@pytest.mark.parametrize("uid", [0, 1000], ids=["root", "an ordinary user"])
async def test_from_inside(home, serve, monkeypatch, uid):
    if os.geteuid() != uid:
        install(home, "unshare")
        become = f'exec unshare --map-user={uid} --map-group={uid} {sys.executable} "$@"'
        python = home.write("~/python", f"#!/bin/sh\n{become}\n", mode=0o755)
        monkeypatch.setattr(sys, "executable", str(python))
    (listed, _), (other, heard) = await serve("listed"), await serve("other")
    home.environ["OF_THE_DAEMON"] = "hidden"
    hidden = [
        *(home.config, home.config.with_name("hooks.env"), home.write("run.env", "KEY=given")),
        *(home.write("steps.env", "TOKEN=hidden"), home.paths.state, home.paths.socket),
        *(home.write("~/.claude/settings.json", "{}"), "/etc/shadow", f"/proc/{os.getpid()}"),
    ]
    script = f"""
        id -un; echo $KEY; pwd; grep CapEff /proc/self/status
        for path in {" ".join(map(str, hidden))}; do test -e $path && echo sees $path; done
        cat /proc/*/environ 2>/dev/null | grep -c =hidden
        for path in / /usr/ /etc/ /run/harness/ ./ ~/ /tmp/; do
            touch ${{path}}new 2>/dev/null && echo writes $path
        done
        curl -s 127.0.0.1:{listed}; curl -s 127.0.0.1:{other}
        curl -s --noproxy '*' 127.0.0.1:{listed} || echo no other way
        trap 'sleep 0.1; echo had time; exit 3' TERM; echo waiting; sleep 600 & wait
    """
    keys = {"env_file": "run.env", "steps_env_file": "steps.env", "after": [["true"]]}
    home.write("~/script/run", script)
    keys |= {"sandbox_hosts": [f"127.0.0.1:{listed}"], "sandbox_read": "~/script"}
    home.configure(webhook(), boxed(f". {home.path}/script/run", **keys))
    async with daemon_process(home) as daemon:
        await daemon.client.call("trigger", name="review")
        await until(lambda: any(w in home.log("review", 1) for w in ("waiting", "] run 1 ended")))
        await daemon.client.call("stop", name="review")
        await until(lambda: "] run 1 ended" in home.log("review", 1))

    log, refusal = (
        home.log("review", 1),
        f"refused 127.0.0.1:{other}, which is not in sandbox_hosts",
    )
    assert [line for line in log.splitlines() if not line.startswith("[harness")] == [
        *("harness", "given", "/workspace", f"CapEff:\t{'0' * 16}", "0"),
        *("writes ./", "writes /run/harness/home/", "writes /tmp/"),
        *("listed", f"Harness's sandbox {refusal}", "no other way", "waiting", "had time"),
    ]
    assert f"] sandbox: {refusal}\n" in log
    assert (log.endswith("cancelled (exit 3)\n"), heard) == (True, [])


async def test_the_event_is_read_only_and_the_result_comes_out(rig, home):
    script = """grep -o '"number": *7' $HARNESS_EVENT_FILE > $HARNESS_RESULT_FILE
        cat; ! echo > $HARNESS_EVENT_FILE && ! ln -sf /etc/passwd $HARNESS_RESULT_FILE"""
    await rig.serve(
        sandbox=True,
        workspace_setup=[shell("pwd > ~/from-setup")],
        prompt_template="Number {{trigger_event.payload.number}}.\n",
        argv=shell(script),
        success_check=[shell("test $(cat ~/from-setup) = /workspace")],
    )
    await rig.fire({"number": 7})

    assert (await rig.ended())["outcome"] == "success"
    assert home.job_file("review", "1.result.txt").read_text().endswith("7\n")
    assert "Number 7.\n" in home.log("review", 1)


async def test_named_paths_are_added_and_a_keys_home_lasts(bench, home):
    for folder in ("work", "read", "write"):
        home.write(f"~/{folder}/file", f"{folder}\n")
    script = "cat file ../read/file; touch ../write/new ../read/new 2>/dev/null; "
    script += "ls ~/kept 2>&-; touch ~/kept"
    keys = {"workdir": "~/work", "sandbox_read": "~/read", "sandbox_write": "~/write"}
    table, kept = boxed(script, workspace=None, **keys), bench.jobs / "review/homes/key"
    for run_id, private in ((1, kept), (2, kept), (3, None)):
        await bench.run(table, run_id, home=private)

    assert [bench.lines(run_id)[2:] for run_id in (1, 2, 3)] == [[], [f"{HOME}/kept"], []]
    assert bench.lines() == ["work", "read"]
    assert [path.parent.name for path in home.path.glob("*/new")] == ["write"]


async def test_a_program_brings_its_install_and_its_interpreter_and_no_more(bench, home):
    neighbour, secret = home.write("~/npm/node_modules/other/a", "a"), home.write("~/npm/rc", "")
    sees = f"print(*map(os.path.exists, {[str(neighbour), str(secret)]}))"
    script = f"#!{sys.executable} -IS\nimport os\n{sees}"
    (home.path / "bin/tool").symlink_to(home.write("~/npm/node_modules/t/cli", script, mode=0o755))
    await bench.run(boxed("-", argv=["tool"]))
    assert bench.lines() == ["True False"]


async def test_a_link_that_a_run_left_brings_nothing_into_the_next(bench, home):
    private = home.write("~/private/tool", "#!/bin/sh\necho leaked\n", mode=0o755)
    (home.path / "work").mkdir()
    (home.path / "work/tool").symlink_to(private)
    (home.path / "bin/tool").symlink_to(home.path / "work/tool")
    ending = await bench.run(boxed("-", argv=["tool"], workspace=None, workdir="~/work"))
    assert ending.error.endswith("could not start: bwrap: execvp tool: No such file or directory")


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        ({"workspace": None, "workdir": "~"}, "workdir: {home} would show"),
        ({"sandbox_read": "~/.local"}, "would show {home}/.local/state/harness to"),
        ({"sandbox_write": "~/.config"}, "would show {home}/.config/harness to"),
        ({"sandbox_read": "~/app", "env_file": "~/app/.env"}, "would show {home}/app/.env to"),
        ({"sandbox_read": "~/.local/state/harness/jobs"}, "is inside {home}/.local/state/harness,"),
        ({"sandbox_read": "~/.config/harness/hooks.env"}, "is inside {home}/.config/harness,"),
        ({"sandbox_read": "/proc/1"}, "is inside /proc,"),
        ({"sandbox_read": "~/gone"}, "sandbox_read: {home}/gone does not exist"),
        ({"sandbox_write": "~/app", "sandbox_read": "~/app/link"}, "a run could have changed"),
    ],
)
async def test_a_path_that_would_show_too_much_fails_the_run_and_doctor(bench, home, keys, error):
    (home.write("~/app/.env", "").parent / "link").symlink_to(home.path / "bin")
    ending = await bench.run(boxed("echo ran", **keys))
    assert error.format(home=home.path) in ending.error
    assert (bench.printed(), findings(home, boxed("-", **keys))) == ([], ["sandbox_setting"])


def examine(home, table):
    loaded = home.load(webhook(), table).harnesses["review"]
    return list(check_start("harness.review", loaded, home.environ, home.paths))


def findings(home, table):
    return [found.check for found in examine(home, table) if found.severity != "note"]


def test_doctor_starts_known_programs_in_the_sandbox_and_no_others(home):
    home.write("run.env", "API_KEY=sk-9fK2mQ7xT4bW1zR8")
    settings = home.write("~/.rustup/settings.toml", "cargo 1.0")
    home.write("~/bin/claude", '#!/bin/sh\necho "$@" $USER $API_KEY', mode=0o755)
    home.write("~/bin/cargo", "#!/bin/sh\ncat ~/.rustup/settings.toml", mode=0o755)
    home.write("~/bin/deploy", "#!/bin/sh\ntouch deployed", mode=0o755)
    (home.path / "work").mkdir()
    keys = {"sandbox": True, "workdir": "~/work", "env_file": "run.env"}
    keys["success_check"] = [["cargo", "test"], ["deploy"]]

    assert findings(home, agent(**keys)) == ["sandbox_program_fails"]
    claude, cargo, limits = examine(home, agent(**keys, sandbox_read=str(settings.parent)))
    assert claude.message.endswith("said: --version harness [masked API_KEY]")
    assert cargo.message == "in the sandbox, `cargo --version` said: cargo 1.0"
    assert "4,096 processes" in limits.message
    assert "1,024 MiB each" in limits.message
    assert not (home.path / "work/deployed").exists()


@pytest.mark.parametrize(
    ("stand_in", "error"),
    [
        (None, "bwrap was not found on the daemon's PATH"),
        ("echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1", "Permission denied"),
    ],
)
async def test_without_bubblewrap_nothing_runs(bench, home, stand_in, error):
    assert findings(home, boxed("echo ran")) == []
    (home.path / "bin/bwrap").unlink()
    if stand_in:
        home.write("~/bin/bwrap", f"#!/bin/sh\n{stand_in}\n", mode=0o755)

    ending = await bench.run(boxed("echo ran"))
    assert (ending.outcome, ending.agent_started) == ("failed", False)
    assert (ending.error.endswith(error), "ran" in bench.printed()) == (True, False)
    assert findings(home, boxed("echo ran")) == ["no_sandbox"]


def test_doctor_knows_that_a_sandboxed_agent_is_not_root_and_inherits_no_key(home, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    for sandbox, expected in ((False, ["auto_accept_as_root", "inherited_api_key"]), (True, [])):
        config = home.load(webhook(), agent(sandbox=sandbox, workspace=True, auto_accept=True))
        found = check_agent("review", config.harnesses["review"], {"ANTHROPIC_API_KEY": "dummy"})
        assert [finding.check for finding in found] == expected


def test_doctor_looks_for_programs_but_not_for_those_that_the_run_makes(home):
    made = {"argv": ["/workspace/tool"], "success_check": [[".venv/bin/pytest"]]}
    assert findings(home, boxed("-", **made)) == []
    assert findings(home, boxed("-", success_check=[["pytest"]])) == ["missing_program"]


def test_doctor_says_that_an_agent_needs_a_key(home):
    home.write("~/bin/claude", "#!/bin/sh", mode=0o755)
    home.write("run.env", "ANTHROPIC_API_KEY=dummy")
    assert findings(home, agent(sandbox=True, workspace=True)) == ["sandbox_login"]
    assert findings(home, agent(sandbox=True, workspace=True, env_file="run.env")) == []


@pytest.mark.parametrize(
    ("variable", "expected"),
    [
        ("ANTHROPIC_MODEL", ["sandbox_login"]),
        ("CODEX_API_KEY", ["sandbox_login"]),
        ("ANTHROPIC_API_KEY", []),
    ],
)
def test_doctor_looks_at_what_pass_env_lets_through(home, variable, expected):
    home.write("~/bin/claude", "#!/bin/sh", mode=0o755)
    home.environ[variable] = "dummy"
    table = agent(sandbox=True, workspace=True, pass_env=["ANTHROPIC_*", "CODEX_*"])
    assert findings(home, table) == expected


@pytest.mark.parametrize("ended_by", ["a stop", "the shim's death"])
async def test_nothing_outlasts_the_sandbox(bench, ended_by):
    handle = bench.start(boxed("setsid sleep 600 & echo up; sleep 600"))
    await until(lambda: b"up" in handle.output.scrollback)
    inside = psutil.Process(handle.pid).children(recursive=True)
    shim = await shim_of(handle)
    handle.stop(Outcome.CANCELLED) if ended_by == "a stop" else shim.kill()
    await handle.wait()
    await until(lambda: not any(is_alive(process.pid) for process in inside))


async def test_a_name_for_a_private_address_needs_that_address_listed(bench, serve):
    port, _ = await serve("reached")
    fetch = f"curl -s localhost:{port}; curl -s --proxytunnel localhost:{port}"
    await bench.run(boxed(fetch, sandbox_hosts=[f"localhost:{port}"]))
    await bench.run(boxed(fetch, sandbox_hosts=[f"localhost:{port}", f"127.0.0.1:{port}"]), 2)

    [note] = (line for line in bench.lines() if line.startswith("sandbox: "))
    assert note.startswith(f"sandbox: refused localhost:{port}, as its private address")
    assert ("reached" in bench.lines(), bench.lines(2)) == (False, ["reached", "reached"])


async def test_the_agents_own_api_is_admitted(bench, home, serve):
    port, _ = await serve("the model")
    home.write("run.env", f"ANTHROPIC_BASE_URL=http://127.0.0.1:{port}/v1")
    home.write("~/bin/claude", "#!/bin/sh\ncurl -s $ANTHROPIC_BASE_URL\n", mode=0o755)
    await bench.run(agent(sandbox=True, workspace=True, env_file="run.env"))
    assert bench.printed() == ["the model"]


async def test_the_proxy_chains_to_the_daemons_own_one_request_at_a_time(bench, home, serve):
    (port, heard), (direct, _) = await serve("from upstream"), await serve("direct")
    url = f"http://me:p%40ss@127.0.0.1:{port}"
    home.environ |= {"http_proxy": url, "HTTPS_PROXY": url}
    host = f"0.0.0.0:{direct}"  # not loopback by its name, and yet on this machine
    script = f"""env | grep -c p%40ss; curl -s 127.0.0.1:{direct}
        curl -s -d 'bodyGET http://unlisted.example/' -H 'Content-Length: 4' {host}/path
        curl -s --proxytunnel {host} >/dev/null"""
    await bench.run(boxed(script, sandbox_hosts=[host, f"127.0.0.1:{direct}"]))
    await until(lambda: len(heard) == 4)

    assert bench.lines() == ["0", "direct", "from upstream"]
    post, connect = (said for said in heard if b"Proxy-Authorization: Basic bWU6cEBzcw==" in said)
    assert post.startswith(f"POST http://{host}/path HTTP/1.1\r\nHost: {host}\r\n".encode())
    assert connect.startswith(f"CONNECT {host} HTTP/1.1\r\n".encode())
    assert b"body" in heard


async def test_each_key_resumes_in_a_home_of_its_own_which_goes_with_its_session(rig, home):
    script = """#!/bin/sh
        test -e ~/session || echo s-$HARNESS_RUN_ID > ~/session
        resume=$(echo "$*" | grep -o -e '--resume [^ ]*')
        echo '{"type": "result", "session_id": "'$(cat ~/session)'", "result": "'$resume'"}'
    """
    home.write("~/bin/claude", script, mode=0o755)
    keys = {"sandbox": True, "workspace": True, "resume": True, "queue_key": KEY}
    await rig.start(LISTEN, webhook(), agent(**keys))
    sessions = []
    for run_id, number in enumerate((8, 7, 7), 1):
        await rig.clock.advance(10 * 86400)
        await rig.fire({"number": number})
        sessions.append((await rig.ended(run_id))["agent"]["session_id"])

    assert sessions == ["s-1", "s-2", "s-2"]
    assert "--resume s-2" in home.job_file("review", "3.result.txt").read_text()
    await rig.clock.advance(11 * 86400)
    await rig.clock.advance(600)
    await until(lambda: len(list(home.job_file("review", "").glob("*.home"))) == 1)
    assert next(home.job_file("review", "").glob("*.home/session")).read_text() == "s-2\n"

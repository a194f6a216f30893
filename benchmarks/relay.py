"""What the relay costs, for a stand-in agent and a provider on loopback that answers at once."""

import subprocess
import sys
import time

from benchmarks.measures import ms
from benchmarks.servers import ROUTE, harness
from benchmarks.traffic import Sender
from tests.relay.provider import Provider

RUNS = 4
TABLES = f"""{ROUTE.format(name="pr")}
[harness.pr]
harness = "claude-code"
triggers = ["webhook.pr"]
prompt = "Review it."
sandbox = true
workdir = "~/work"
env_file = "~/agent.env"
concurrency = {RUNS}
"""
# It makes 200 calls of 200 KB, notes the median time to an answer's first byte, and stays.
AGENT = f"""#!{sys.executable} -IS
import http.client, json, os, statistics, time, urllib.parse
url = urllib.parse.urlsplit(os.environ["ANTHROPIC_BASE_URL"])
turns = [{{"role": "user", "content": "A line of a file.\\n" * 100}}] * 100
body = json.dumps({{"model": "claude-haiku-4-5", "messages": turns}}).encode()
headers = {{"x-api-key": os.environ["ANTHROPIC_API_KEY"]}}
connection, times = http.client.HTTPConnection(url.netloc), []
for _ in range(200):
    began = time.perf_counter()
    connection.request("POST", url.path + "/v1/messages", body, headers)
    answer = connection.getresponse()
    assert answer.read(1) == b"d"
    times.append(time.perf_counter() - began)
    answer.read()
    time.sleep(0.005)
with open("draft", "w") as file:
    file.write(str(statistics.median(times)))
os.rename("draft", "median")
time.sleep(600 if "HARNESS_RUN_ID" in os.environ else 0)
"""


def relay():
    with Provider() as provider, harness(TABLES) as ours:
        (work := ours.folder / "work").mkdir()
        (agent := ours.folder / "bin/claude").parent.mkdir()
        agent.write_text(AGENT)
        agent.chmod(0o755)
        env = {"ANTHROPIC_API_KEY": "dummy", "ANTHROPIC_BASE_URL": provider.url}
        env["PATH"] = f"{agent.parent}:/usr/bin:/bin"
        (ours.folder / "agent.env").write_text("".join(f"{k}={v}\n" for k, v in env.items()))

        subprocess.run([agent], env=env, cwd=work, check=True)
        direct, sender, medians = take_median(work), Sender(ours.port), []
        for _ in range(RUNS):
            sender.timed()
            medians.append(take_median(work))
        relays = [p for p in ours.process.children(recursive=True) if is_relay(p)]
        assert len(relays) == RUNS
        each = sum(process.memory_full_info().pss for process in relays) / RUNS / 1e6
        ours.cli("stop", "pr")
    added = (relayed := sum(medians) / RUNS) - direct
    figure = f"{ms(added)}; {ms(relayed)} against {ms(direct)}"
    yield (
        "Added to an answer's first byte by the relay, median",
        figure,
        "under 5 ms",
        added < 0.005,
    )
    yield "Memory that the relay adds to a run", f"{each:.0f} MB", "", True


def is_relay(process):
    return any("import harness.execution.relay" in argument for argument in process.cmdline())


def take_median(folder):
    file, deadline = folder / "median", time.monotonic() + 60
    while not file.exists():
        assert time.monotonic() < deadline, "the stand-in agent did not finish"
        time.sleep(0.05)
    median = float(file.read_text())
    file.unlink()
    return median


MEASURES = (relay,)

"""Nothing starts for one who lacks the key, or on a worker of another version."""

from datetime import timedelta

import pytest
from temporalio.client import Client

from harness.workers import cipher, handlers, runs
from harness.workers.cipher import Cipher, Incompatible
from harness.workers.messages import Chunk
from tests.support.home import SECRET, until

pytestmark = pytest.mark.xdist_group("temporal")


async def refusal(site, rig, daemon_log, name):
    """What the daemon says of a worker, for which it starts nothing."""
    await site.reach(**{name: "refused"})
    assert (await rig.fire())["decision"] == "queued"
    [worker] = [worker for worker in await rig.call("workers") if worker["name"] == name]
    assert worker["error"] in daemon_log.text
    assert "worker_refused" in [finding["check"] for finding in await rig.call("doctor")]
    assert await rig.runs() == []
    return worker["error"]


async def test_with_a_wrong_key_nothing_starts_until_the_keys_agree(site, rig, daemon_log):
    site.a.write("workers.key", other := "another-secret-of-at-least-32-characters")
    await site.start(workers="")
    await site.a.work(name="stranger")
    said = await refusal(site, rig, daemon_log, "stranger")
    await until(lambda: "the daemon has a different key" in daemon_log.text)
    assert said.startswith("the worker has a different key")
    rig.home.write("workers.key", other)
    await rig.call("reload")
    assert (await rig.ended())["outcome"] == "success"


async def test_with_another_version_nothing_starts(site, rig, daemon_log, monkeypatch):
    theirs = cipher.__version__
    monkeypatch.setattr(cipher, "__version__", "9.9.9")
    await site.start(workers="")
    await site.a.work_apart(name="older")
    said = await refusal(site, rig, daemon_log, "older")
    assert said.startswith(f"the worker runs Harness {theirs}, and this is 9.9.9")
    log = site.a.path / "worker.log"
    await until(lambda: f"the daemon runs Harness 9.9.9, and this is {theirs}" in log.read_text())


async def test_a_start_that_is_sent_again_starts_nothing(site, rig, daemon_log, monkeypatch):
    starts, encrypt = [], Cipher.encrypt

    def capture(self, message, context):
        encrypted = encrypt(self, message, context)
        if getattr(message, "starts", None):
            starts.append((message.starts[0].lease.queue, encrypted))
        return encrypted

    monkeypatch.setattr(Cipher, "encrypt", capture)
    monkeypatch.setattr(runs, "KEPT_RUNS", 0)
    site.hold()
    await site.start(workers="a", argv=["sh", "-c", 'echo start >> "$HOME/starts"; worker'])
    await rig.fire()
    await site.a.seen("review", 1)
    [(queue, captured)], client = starts, await Client.connect(site.temporal.address)

    async def send(payload, refused_as):
        daemon_log.clear()
        patience = timedelta(seconds=30)
        await client.execute_activity(
            "Batch", payload, id="again", task_queue=queue, schedule_to_close_timeout=patience
        )
        assert refused_as in daemon_log.text

    await send(captured, "late or repeated")
    site.release()
    await until(lambda: not site.a.job_file("review", "1.log").exists())
    await send(captured, "late or repeated")
    await send(b'{"argv": ["worker"]}', "a different key")
    await send(captured[:-1] + bytes([captured[-1] ^ 1]), "a different key")
    monkeypatch.setattr(handlers, "LEASE_SECONDS", 0)
    await until(lambda: not site.a.worker._handlers._used_tokens)
    await send(captured, "late or repeated")
    assert (site.a.path / "starts").read_text() == "start\n"


def test_a_reply_opens_only_for_its_own_request():
    ours = Cipher(SECRET, "the worker")
    encrypted = ours.encrypt(Chunk(b"line\n"), b"first request")
    assert ours.decrypt(encrypted, Chunk, b"first request") == Chunk(b"line\n")
    with pytest.raises(Incompatible):
        ours.decrypt(encrypted, Chunk, b"second request")


async def test_two_workers_cannot_share_a_name(site, rig, daemon_log):
    await site.start(workers="a")
    await site.b.work(name="a")
    await until(lambda: "another worker is named a" in daemon_log.text)
    await rig.fire()
    await site.a.seen("review", 1)

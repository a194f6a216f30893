"""The rules and caps of `workspace_files`."""

import base64
import json
from contextlib import suppress

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from harness.execution.shim.files import write_seeds
from harness.model.errors import CannotStart, HarnessError
from harness.payloads.seeds import InvalidSeeds, SeedsTooLarge, declared_seeds
from tests.support.tables import LISTEN, job, webhook

KIB = 1024


def declaring(*paths, content="aGk="):
    return {"workspace_files": [{"path": path, "content_base64": content} for path in paths]}


@pytest.mark.parametrize(
    ("payload", "rule"),
    [
        (declaring("/etc/passwd"), "not absolute"),
        (declaring("~/x"), "not start with ~"),
        (declaring("a\\b"), "backslash"),
        (declaring("a\nb"), "control characters"),
        (declaring("a\x00"), "control characters"),
        (declaring("\ud800"), "control characters"),
        (declaring("a/../b"), "traversal"),
        (declaring(".git/config"), ".git segment"),
        (declaring("client/.GiT/hooks/post-commit"), ".git segment"),
        (declaring(".g\u200cit"), ".git segment"),
        (declaring(""), "must name a file"),
        (declaring("./."), "must name a file"),
        (declaring("a/"), "must name a file"),
        (declaring("x/" * 512 + "x"), "fit in 1024 bytes"),
        (declaring("x" * 256), "each segment in 255"),
        (declaring("a/b", "./a//b"), "duplicate of workspace_files[0]"),
        (declaring("a/b", "a"), "both file and folder"),
        (declaring("a", content="aGk"), "strict base64"),
        (declaring("a", content="a-_="), "strict base64"),
        (declaring("a", content="aGk=aGk="), "strict base64"),
        (declaring("a", content="é"), "strict base64"),
        (
            {"workspace_files": [{"path": "a", "url": "https://x.example"}]},
            "content_base64 strings",
        ),
        ({"workspace_files": {}}, "must be a list"),
    ],
    ids=lambda value: ascii(value)[-40:],
)
def test_a_broken_rule_is_named(payload, rule):
    with pytest.raises(InvalidSeeds) as refusal:
        declared_seeds(payload)
    assert type(refusal.value) is InvalidSeeds
    assert rule in str(refusal.value)


def test_paths_are_normalized_and_wrapped_base64_is_tolerated():
    wrapped = base64.encodebytes(content := bytes(range(256))).decode()
    assert declared_seeds(declaring("./a//b~", ".gitignore", content=wrapped)) == [
        ("a/b~", content),
        (".gitignore", content),
    ]


@pytest.mark.parametrize(
    ("files", "size", "message"),
    [
        (51, 4, "workspace_files: 51 files is 1 over the cap of 50 files"),
        (1, 96 * KIB + 4, "98308 encoded bytes is 4 over the cap of 98304"),
        (16, 64 * KIB + 4, "1048640 encoded bytes is 64 over the cap of 1048576"),
    ],
)
def test_past_a_cap_the_size_and_overage_are_named(files, size, message):
    with pytest.raises(SeedsTooLarge, match=message):
        declared_seeds(declaring(*map(str, range(files)), content="A" * size))


@pytest.mark.parametrize(("files", "size"), [(50, 4), (1, 96 * KIB), (16, 64 * KIB)])
def test_a_declaration_at_a_cap_is_taken(files, size):
    assert len(declared_seeds(declaring(*map(str, range(files)), content="A" * size))) == files


SEGMENTS = [
    "a",
    "..",
    ".",
    "",
    "~",
    ".git",
    "out",
    "up",
    "file",
    "loop",
    "meta",
    "dangling",
    "outside",
]


@given(
    st.lists(st.lists(st.sampled_from(SEGMENTS), min_size=1, max_size=3).map("/".join), max_size=2)
)
@example(["via-loop/a"])
@example(["git-via-loop/a"])
def test_no_declared_path_writes_outside_the_workspace(tmp_path_factory, paths):
    base = tmp_path_factory.mktemp("seeds")
    workspace, outside = base / "workspace", base / "outside"
    (workspace / ".git").mkdir(parents=True)
    outside.mkdir()
    (outside / "file").write_text("kept")
    links = {"out": outside, "up": "..", "file": outside / "file", "loop": "loop", "meta": ".git"}
    links |= {"via-loop": "loop/../out", "git-via-loop": "loop/../meta"}
    for name, target in (links | {"dangling": outside / "new"}).items():
        (workspace / name).symlink_to(target)

    with suppress(InvalidSeeds, CannotStart):
        write_seeds(workspace, declared_seeds(declaring(*paths)))
    assert sorted(base.iterdir()) == [outside, workspace]
    assert [(file.name, file.read_text()) for file in outside.iterdir()] == [("file", "kept")]
    assert not list((workspace / ".git").iterdir())


@pytest.mark.parametrize(
    ("payload", "status", "error", "counter"),
    [
        (declaring("../MARKED"), 400, "invalid_workspace_files", "invalid"),
        (declaring("a", content="A" * 100 * KIB), 413, "payload_too_large", "too_large"),
    ],
    ids=["invalid", "too large"],
)
async def test_a_bad_declaration_refuses_the_whole_delivery_and_costs_nothing(
    rig, daemon_log, payload, status, error, counter
):
    await rig.start(LISTEN, webhook(rate_limit="1/h"), job("plain"), job(workspace_files=True))
    response = await rig.deliver(payload, id="abc")
    assert (response.status_code, response.json()["error"]) == (status, error)
    assert (await rig.source())["counters"][counter] == 1
    assert await rig.runs("plain") == await rig.runs() == []
    assert "MARKED" not in f"{daemon_log.text} {await rig.call('deliveries')}"

    head = {"version": 1, "kind": "webhook", "source": "webhook.gh", "event_id": "abc"}
    envelope = head | {"received_at": "2030-01-07T12:00:00Z", "webhook": {"body": payload}}
    with pytest.raises(HarnessError) as refusal:
        await rig.call("trigger", name="review", envelope=json.dumps(envelope).encode())
    assert (refusal.value.code, str(refusal.value)) == ("invalid_event", response.json()["message"])
    assert (await rig.deliver(id="abc")).json()["decision"] == "fired"


async def test_without_the_key_a_declaration_is_just_data(rig, home):
    await rig.serve()
    assert (await rig.deliver(declaring("../x"))).status_code == 202
    assert "workspace_file_paths" not in home.event("review", 1)


def test_a_symlink_that_stays_inside_the_workspace_is_followed(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    write_seeds(tmp_path, declared_seeds(declaring("link/new/file")))
    assert (tmp_path / "real/new/file").read_text() == "hi"

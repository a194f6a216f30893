"""`prompt_template`: what is filled in, and how it reaches the agent."""

import json
import stat
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import ConfigError
from harness.model.errors import CannotStart
from harness.payloads.body import read_body
from harness.payloads.envelope import Event
from harness.payloads.forms import FORM
from harness.payloads.template import Template, truncate
from tests.support.clock import MONDAY_NOON
from tests.support.tables import LISTEN, agent, job, webhook

PAYLOAD = {"number": 7, "draft": False, "none": None, "labels": [{"name": "bé"}], "0": "key"}
SEEDED = {"workspace_files": [{"path": "a", "content_base64": "QkxPQg=="}]}


def event(payload, content_type="application/json"):
    raw = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    about = {"event": "push", "content_type": content_type}
    return Event.from_webhook("webhook.gh", "abc", MONDAY_NOON, about, read_body(content_type, raw))


def form(payload):
    return event(urlencode({"payload": json.dumps(payload)}).encode(), FORM)


def render(text, on):
    return Template.parse(text).render(on).text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#{{trigger_event.payload.number}}", "#7"),
        ("{{ trigger_event.payload.labels.0.name }}", "bé"),
        ("{{trigger_event.payload.labels}}", '[{"name": "bé"}]'),
        ("{{trigger_event.payload.draft}} {{trigger_event.payload.none}}", "false null"),
        ("{{trigger_event.payload.0}}", "key"),
        ("{{trigger_event.event_id}} {{trigger_event.webhook.event}}", "abc push"),
        ('{"n": {{trigger_event.payload.number}}}', '{"n": 7}'),
        ("{{{trigger_event.payload.number}}}", "{7}"),
        ('${{"{{"}} secrets.X }}', "${{ secrets.X }}"),
    ],
)
def test_strings_go_in_as_they_are_and_other_values_as_json(text, expected):
    assert render(text, event(PAYLOAD)) == render(text, form(PAYLOAD)) == expected


def test_the_bare_placeholder_is_the_envelope():
    assert json.loads(render("{{trigger_event}}", event(PAYLOAD))) == event(PAYLOAD).document()


def test_a_channels_payload_is_its_content_and_meta():
    ring = Event.from_channel("channel.sb", MONDAY_NOON, {"content": "hi", "meta": {"id": "t1"}})
    assert (
        render("{{trigger_event.payload.content}} {{trigger_event.payload.meta.id}}", ring)
        == "hi t1"
    )


@pytest.mark.parametrize(
    "path", ["nope", "number.x", "labels.1", "labels.-1", "labels.name", "labels.²"]
)
def test_a_missing_value_is_empty_and_reported(path):
    name = f"trigger_event.payload.{path}"
    assert Template.parse("<{{" + name + "}}>").render(event(PAYLOAD)) == ("<>", [name])


def test_substituted_text_is_never_expanded_again():
    hostile = {"a": "{{trigger_event.payload.b}}", "b": "expanded"}
    assert render("{{trigger_event.payload.a}}", event(hostile)) == hostile["a"]


@pytest.mark.parametrize(
    "name", ["trigger_event", "trigger_event.payload", "trigger_event.webhook"]
)
@pytest.mark.parametrize("sent", [event(SEEDED), form(SEEDED)], ids=["json", "form"])
def test_embedding_a_whole_event_redacts_file_contents(name, sent):
    text = render("{{" + name + "}}", sent)
    assert "QkxPQg" not in text
    assert "[redacted]" in text


def test_truncate_counts_bytes_and_says_what_it_cut():
    assert render("{{trigger_event.payload.a|truncate(5)}}", event({"a": "ééé"})) == (
        "éé\n[Harness truncated this value to 4 of its 6 bytes. "
        "The file named by $HARNESS_EVENT_FILE has all of it.]"
    )


def test_truncate_alone_means_16_kib():
    text = "{{trigger_event.payload.a | truncate}}"
    assert render(text, event({"a": "x" * 16384})) == "x" * 16384
    assert "to 16384 of its 16385 bytes" in render(text, event({"a": "x" * 16385}))


@given(text=st.text(), cap=st.integers(1, 40))
def test_truncation_never_splits_a_character_or_exceeds_its_cap(text, cap):
    kept, marker, _ = truncate(text, cap).partition("\n[Harness truncated")
    assert text.startswith(kept)
    assert len(kept.encode()) <= cap
    assert bool(marker) == (kept != text)
    assert kept == text or len(text[: len(kept) + 1].encode()) > cap


@given(
    st.lists(st.sampled_from([*'{}|(). \n"x0', "{{", "}}", "trigger_event", "payload", "truncate"]))
)
def test_any_text_is_a_template_or_a_value_error(pieces):
    text = "".join(pieces)
    with suppress(ValueError):
        rendered = render(text, event(PAYLOAD))
        assert "{{" in text or rendered == text


def test_a_rendering_past_the_limit_is_refused():
    with pytest.raises(CannotStart, match="over 64 MiB"):
        render("{{trigger_event.payload.a}}" * 65, event({"a": "x" * 2**20}))


@pytest.mark.parametrize(
    "bad",
    [
        "{{trigger_event",
        "{{}}",
        "{{trigger_event.paylod.x}}",
        "{{trigger_event..x}}",
        "{{trigger_event|upper}}",
        "{{trigger_event|truncate(0)}}",
    ],
)
def test_a_bad_placeholder_is_a_located_config_error(home, bad):
    home.write("prompt.md", f"Review\n{bad}")
    with pytest.raises(ConfigError) as refusal:
        home.load(job(prompt_template_file="prompt.md"), webhook())
    where = f"{home.config}:1: harness.review: prompt_template_file"
    assert str(refusal.value).startswith(f"{where}: bad placeholder {bad} on line 2")


@pytest.mark.parametrize("kind", ["claude-code", "codex", "crush", "command"])
async def test_the_prompt_goes_on_stdin_and_no_payload_key_changes_the_run(rig, home, kind):
    keys = {"harness": kind, "prompt_template": "Review {{trigger_event.payload.title}}"}
    await rig.start(
        LISTEN, webhook(), job(**keys) if kind == "command" else agent(prompt=None, **keys)
    )
    overrides = dict.fromkeys(
        ["model", "ai_model_id", "_model_routing", "_resume", "args", "workdir"], "MARKED"
    )
    await rig.fire({"title": "MARKED " + "x" * 200_000, **overrides})
    await rig.ended()
    await rig.call("trigger", name="review")

    fired, manual = await home.seen("review", 1), await home.seen("review", 2)
    prompt = home.job_file("review", "1.prompt.txt")
    assert fired.pop("stdin") == prompt.read_text() == "Review MARKED " + "x" * 200_000
    assert (fired["env"]["HARNESS_PROMPT_FILE"], stat.S_IMODE(prompt.stat().st_mode)) == (
        str(prompt),
        0o600,
    )
    assert (fired["argv"], fired["cwd"]) == (manual["argv"], manual["cwd"])
    assert "MARKED" not in str(fired)
    assert manual["stdin"] == "Review "
    assert "{{trigger_event.payload.title}} is missing, and was left empty" in home.log("review", 2)


async def test_the_template_file_is_read_at_each_start_and_the_prompt_is_pruned(rig, home):
    home.write("prompt.md", "one")
    await rig.serve(prompt_template_file="prompt.md", keep_runs=1)
    await rig.fire()
    await rig.ended()
    home.write("prompt.md", "{{broken}}")
    await rig.fire()

    assert (await rig.ended(2))["error"].startswith("prompt_template_file: bad placeholder")
    home.write("prompt.md", "three")  # the failed run is kept for a retry, and displaces none
    await rig.fire()
    await rig.ended(3)
    assert home.job_file("review", "3.prompt.txt").read_text() == "three"
    assert not home.job_file("review", "1.prompt.txt").exists()


def test_the_documented_recipe_loads_without_a_warning(home):
    home.write("hooks.env", "FORGE_SECRET=x")
    config = home.load((Path(__file__).parents[2] / "docs/examples/review.toml").read_text())
    assert (list(config.harnesses), config.warnings) == (["review"], [])

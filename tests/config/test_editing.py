"""Changing one harness table, and no other byte."""

import codecs
import json
import stat
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.config.splice import with_table
from harness.model.errors import HarnessError
from tests.support.tables import LISTEN, job, webhook

NEIGHBOURS = (
    '# Forge.\n[webhook.gh]\nverify   = "github"  # [harness.review]\nevents = [\n  "a",\n]\n',
    '[channel.sb]\nurl = \'http://x/#y\'\n\n[channel.sb.headers]\n"X-Key" = "${KEY}"\n',
    '[webhook.dotted]\nmatch.action = ["opened"]\nignore = { "sender.type" = ["Bot"] }\n',
    '[[server.key]]\nkey = "one"\n',
    '[[ server . key ]]\nkey = "two"\n',
    '\t[harness.other]\n\tprompt = """\n[harness.review]\ndescription = "decoy" \\"""\n"""\n',
    "[harness.'review.not']\nprompt = '''it's ''quoted'''''\n",
)
LAYOUTS = (
    "[harness.review]\n{0}\n{1}\n{2}\n",
    '[ harness . "review" ]  # mine\n  {0}  # why\n\n  # between\n  {1}\n  {2}\n',
    "[harness]\nreview.{0}\nreview.{1}\nreview.{2}\n",
    "[harness]\nreview = {{ {0}, {1}, {2} }}  # inline\n",
)
PAIRS = ("description = 'old'", 'triggers = [ "webhook.gh","channel.sb" ]', "keep_runs = 1_0")

words = st.text(st.characters(codec="utf-8") | st.sampled_from("\"'\\\n\r\t\x1b\x7f#"), max_size=12)
values = words | st.booleans() | st.integers(0, 99) | st.lists(st.lists(words) | words, max_size=3)
changes = st.dictionaries(
    st.sampled_from(["description", "keep_runs", "prompt", "args"]), st.none() | values
)


@st.composite
def configs(draw):
    """The text before the harness's table, the table, and the text after it."""
    others = draw(st.lists(st.sampled_from(NEIGHBOURS), unique=True))
    cut, gap = draw(st.integers(0, len(others))), draw(st.sampled_from(["", "\n", "\n# note\n"]))
    own = draw(st.sampled_from(LAYOUTS)).format(*draw(st.permutations(PAIRS)))
    before, after = (
        "".join(gap + table for table in side) for side in (others[:cut], others[cut:])
    )
    newline = draw(st.sampled_from(["\n", "\r\n"]))
    after = after.removesuffix(draw(st.sampled_from(["", "\n"])))
    return [part.replace("\n", newline) for part in (before, own, after)]


@given(configs(), changes)
def test_an_edit_keeps_triggers_and_every_other_table_byte_for_byte(config, changed):
    before, own, after = config
    table = tomllib.loads(own)["harness"]["review"] | changed
    table = {key: value for key, value in table.items() if value is not None}

    text = with_table(before + own + after, "harness", "review", table)

    assert text.startswith(before)
    assert text.endswith(after)
    assert PAIRS[1] in text
    # As JSON, which tells true from 1.
    edited = tomllib.loads(text)["harness"]["review"]
    assert json.dumps(edited, sort_keys=True) == json.dumps(table, sort_keys=True)
    assert text.count("\r\n") == (text.count("\n") if "\r\n" in own else 0)


@given(configs())
def test_a_deletion_takes_nothing_from_the_neighbours(config):
    before, own, after = config
    text = with_table(before + own + after, "harness", "review", None)
    assert text.startswith(before)
    assert text.endswith(after)
    assert "review" not in tomllib.loads(text).get("harness", {})


@given(configs(), words)
def test_a_new_table_is_only_appended(config, prompt):
    text = with_table("".join(config), "harness", "a.new", {"prompt": prompt})
    assert text.startswith("".join(config))
    assert tomllib.loads(text)["harness"]["a.new"] == {"prompt": prompt}


def test_a_prompt_of_several_lines_is_written_as_several_lines():
    text = with_table('[harness.a]\nprompt = "x"\n', "harness", "a", {"prompt": 'One "1".\nTwo.'})
    assert text == '[harness.a]\nprompt = """\nOne "1".\nTwo."""\n'


async def save(rig, **changed):
    opened = await rig.call("open_harness", name="review")
    table = opened.pop("table") | changed
    return await rig.call("save_harness", name="review", table=table, **opened)


async def test_editing_a_description_keeps_triggers_and_the_source_tables(rig, home):
    channel = '[channel.sb]  # the board\nurl="http://127.0.0.1/mcp"\nenabled = false\n'
    await rig.start(LISTEN, channel, job(description="old"), "# The forge.", webhook())
    before = home.config.read_bytes()

    await save(rig, description="new")

    assert home.config.read_bytes() == before.replace(b'"old"', b'"new"')
    view = await rig.describe()
    assert (view["description"], view["triggers"][0]["source"]) == ("new", "webhook.gh")


async def test_a_save_keeps_the_symlink_the_mode_the_bom_and_the_line_ends(rig, home):
    original = codecs.BOM_UTF8 + (webhook() + job()).replace("\n", "\r\n").encode()
    real = home.write("~/dotfiles/harness.toml", original, mode=0o640)
    home.config.symlink_to(real)
    await rig.start()

    await save(rig, timeout="5m")

    assert home.config.is_symlink()
    assert real.read_bytes() == original + b'timeout = "5m"\r\n'
    assert stat.S_IMODE(real.stat().st_mode) == 0o640


@pytest.mark.parametrize(
    ("request_changes", "code"),
    [
        ({"table": {"enabled": True}}, "invalid_config"),
        ({"table": {"description": None}}, "usage"),
        ({"table": {"description": "\ud800"}}, "usage"),
        ({"revision": "stale"}, "conflict"),
        ({"create": True}, "conflict"),
        ({"file": "hooks.env"}, "usage"),
        ({"name": "no spaces"}, "invalid_config"),
    ],
)
async def test_a_save_that_is_refused_writes_nothing(rig, home, request_changes, code):
    await rig.serve()
    before = home.config.read_bytes()
    opened = await rig.call("open_harness", name="review")
    table = opened["table"] | request_changes.get("table", {})

    with pytest.raises(HarnessError) as refusal:
        await rig.call(
            "save_harness", **{"name": "review", **opened, **request_changes, "table": table}
        )

    assert refusal.value.code == code
    assert home.config.read_bytes() == before


COMMENTED = '[\n  # forges\n  "a",  # ours\n  "b",\n\n  # later\n  "c"  # last\n]'


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("before", "value", "after"),
    [
        (COMMENTED, [*"abcd"], COMMENTED.replace('"c"  # last', '"c",  # last\n  "d"')),
        (COMMENTED, [*"abxc"], COMMENTED.replace('"b",', '"b",\n  "x",')),
        (COMMENTED, [*"ac"], COMMENTED.replace('  "b",\n', "")),
        (COMMENTED, [*"bc"], COMMENTED.replace('"a",  ', "")),
        (COMMENTED, [*"xbc"], COMMENTED.replace('"a"', '"x"')),
        ("[ 'a', 'b' ]", ["a"], "[ 'a' ]"),
        ("['a', 'b']", [*"xab"], """["x", 'a', 'b']"""),
        ("[\n [ 'a' ], # why\n]", [[*"ab"]], """[\n [ 'a', "b" ], # why\n]"""),
        (
            "{x='1', y = [ # why\n 2,\n]}",
            {"x": "1", "y": [2, 3]},
            "{x='1', y = [ # why\n 2,\n 3,\n]}",
        ),
    ],
)
def test_an_edit_within_a_list_or_an_inline_table_keeps_its_layout(before, value, after, newline):
    old, new = (f"[harness.h]\nk = {v}  # end\n".replace("\n", newline) for v in (before, after))
    assert with_table(old, "harness", "h", {"k": value}) == new


@given(
    st.lists(st.tuples(st.integers(0, 4), *[st.sampled_from(["", " ", "\n ", " #,]\n"])] * 2)),
    st.booleans(),
    st.lists(st.integers(0, 4)),
)
def test_no_comment_in_a_list_is_ever_lost(items, has_last_comma, new):
    body = ",".join(f"{before}{item}{after}" for item, before, after in items)
    text = f"[harness.h]\nk = [{body}{',' * (has_last_comma and bool(items))}]\n"
    edited = with_table(text, "harness", "h", {"k": new})
    assert tomllib.loads(edited)["harness"]["h"]["k"] == new
    assert edited.count("#,]") == text.count("#,]")

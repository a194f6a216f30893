"""What `--help` prints, and the reference that is made from it."""

import shlex
from itertools import takewhile

import click
import pytest

from harness.cli import harness
from harness.cli.index import VERBS
from scripts.cli_reference import PAGE, contexts, filled

CONTEXTS = {context.command_path: context for name in VERBS for context in contexts(name)}


def parse(command, name, args, parent=None):
    """The commands that a line names. Nothing is run."""
    chained = {"allow_extra_args": True, "allow_interspersed_args": False}
    settings = chained if parent and parent.command.chain else {}
    context = command.make_context(name, args, parent, **settings)
    yield context.command_path
    if not isinstance(command, click.Group):
        return context.args
    rest = [*context._protected_args, *context.args]
    while rest:
        name, subcommand, rest = command.resolve_command(context, rest)
        rest = yield from parse(subcommand, name, rest, context)
    return []


def arguments(example):
    words = shlex.split(example.removeprefix('eval "$(').removesuffix(')"'))
    assert words[0] == "harness"
    return list(takewhile(lambda word: word != ">", words[1:]))


@pytest.mark.parametrize("path", CONTEXTS)
def test_every_verb_has_examples_of_itself_that_parse(path, monkeypatch):
    monkeypatch.setattr(click.File, "convert", lambda self, value, *_: value)
    examples = CONTEXTS[path].command.examples
    assert examples
    for example in examples:
        assert path in list(parse(harness, "harness", arguments(example)))


@pytest.mark.parametrize("path", CONTEXTS)
def test_help_fits_80_columns_and_explains_every_option(path):
    context = CONTEXTS[path]
    context.terminal_width = 78  # what click makes of 80
    printed = context.get_help()
    assert [line for line in printed.splitlines() if len(line) > 80] == []
    assert context.command.examples[0] in printed
    options = [p for p in context.command.params if isinstance(p, click.Option) and not p.hidden]
    assert [option.opts for option in options if not option.help] == []


def test_a_flag_has_the_same_short_form_in_every_verb():
    forms = {}
    for path, context in CONTEXTS.items():
        for option in context.command.params:
            short = [flag for flag in option.opts if len(flag) == 2]
            assert forms.setdefault(option.opts[0], short) == short, (path, option.opts)


async def test_the_list_of_verbs_is_whole_and_loads_none_of_them(home):
    done = await home.cli("--help", env={"COLUMNS": "80", "PYTHONPROFILEIMPORTTIME": "1"})
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert {f"{entry.name} {entry.summary}" for entry in VERBS.values()} <= set(lines)
    assert lines[lines.index("Read runs:") + 1].startswith("runs ")
    loaded = {line.rpartition("| ")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"asyncio", "pydantic", "rich"}


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("lsit", "list"),
        ("status", "daemon status"),
        ("webhook snd", "send"),
        ("forge authorize chekout", "checkout"),
        ("service wroker", "worker"),
        ("daemon stauts", "status"),
        ("runs --outcome faild", "failed"),
    ],
)
async def test_a_mistyped_word_gets_a_suggestion(home, typed, meant):
    done = await home.cli(*typed.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert f"Did you mean '{meant}'?" in done.stderr


def test_the_reference_is_current():
    page = PAGE.read_text(encoding="utf-8")
    assert "### harness forge checkout" in page
    assert filled(page) == page, "run `make docs`"

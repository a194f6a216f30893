"""The manual's tutorial works as written, its configs load, and its links lead somewhere."""

import asyncio
import re
import shlex
import sys
from subprocess import PIPE, STDOUT

import pytest
import tomlkit

from harness.config.project import load_project
from tests.support.examples import PAGES, ROOT, complete, config_examples, uncomment

EXAMPLES = config_examples()
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


async def test_the_tutorial_prints_what_it_shows(home):
    home.write("hooks.env", "").unlink()
    home.write(
        "~/bin/harness", f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m harness "$@"', 0o755
    )
    environ = home.environ | {"HARNESS_WEBHOOK_LISTEN": "127.0.0.1:0"}

    async def follow(command, shown):
        shell = await asyncio.create_subprocess_shell(
            command, env=environ, cwd=home.path, stdout=PIPE, stderr=STDOUT
        )
        printed = (await shell.communicate())[0].decode().replace("\r\n", "\n")
        pattern = ".*".join(re.escape(part.strip(" ")) for part in shown.split("…"))
        assert re.fullmatch(pattern, printed, re.DOTALL), f"$ {command}\n{printed}"
        assert shell.returncode == 0

    try:
        for language, text in BLOCK.findall((ROOT / "docs/tutorial.md").read_text()):
            if language == "toml":
                home.config.write_text(f"{home.config.read_text()}\n{text}")
            for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                await follow(*step.split("\n", 1))
        assert home.event("review", 5)["replayed_at"]
    finally:
        await home.cli("daemon", "stop", "--all")


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_example_config_loads_without_a_warning(home, name):
    if "[project]" in EXAMPLES[name]:
        assert load_project(home.write("~/shop/harness.toml", EXAMPLES[name])).harnesses
    else:
        assert home.load(tomlkit.dumps(complete(home, EXAMPLES[name]))).warnings == []


async def test_every_table_that_the_starter_suggests_loads_without_a_warning(home):
    await home.cli("init")
    config = home.config.read_text()
    suggested = re.findall(r"(?m)^# \[(.+)\]$", config)
    assert len(suggested) >= 2
    for table in suggested:
        config = uncomment(config, table)
    loaded = home.load(config.replace("# events =", "events ="))
    assert loaded.warnings == []
    assert {f"harness.{name}" for name in loaded.harnesses} == {"harness.hello", *suggested}


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = []
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{file}#{anchor}")
    assert not broken


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"docs/([\w-]+\.md)", PAGES[0].read_text()))
    assert listed == {page.name for page in PAGES[1:]}

"""Profiles and projects."""

import pytest

from harness.config.problems import ConfigError
from harness.config.project import load_project
from harness.model.errors import HarnessError
from tests.residents.tables import output, resident, starts, states
from tests.support.home import until
from tests.support.tables import agent, table

PROFILES = (
    *(resident(name, enabled=None) for name in ("mail", "shared", "game")),
    table("profile", "work", harnesses=["mail", "shared"], autostart=True, description="Weekdays"),
    table("profile", "play", harnesses=["shared", "game"]),
)


async def only_running(rig, *names):
    async def settled():
        found = await states(rig)
        return found == dict.fromkeys(found, "stopped") | dict.fromkeys(names, "running")

    await until(settled)


def project(home, *tables, name="shop", folder="shop"):
    text = f'[project]\nname = "{name}"\n' + "".join(tables or [resident(enabled=None)])
    return home.write(f"~/{folder}/harness.toml", text)


async def test_switching_profiles_swaps_the_sets_and_leaves_what_they_share(rig, home):
    await rig.start(*PROFILES)
    await only_running(rig, "mail", "shared")
    assert (await home.cli("use-profile", "play")).stdout == "Profile play is active.\n"
    await only_running(rig, "shared", "game")
    assert starts(home, "shared") == 1

    await rig.restart()
    await only_running(rig, "shared", "game")
    assert [(p["name"], p["active"]) for p in await home.json("profiles")] == [
        ("work", False),
        ("play", True),
    ]
    await rig.call("use_profile", name="work")
    await only_running(rig, "mail", "shared")
    rows = [row.split() for row in (await home.cli("profiles")).stdout.splitlines()]
    assert rows[1] == ["work", "active", "mail,", "shared", "Weekdays"]


async def test_an_unknown_profile_changes_nothing(rig):
    await rig.start(*PROFILES)
    with pytest.raises(HarnessError, match='did you mean "play"'):
        await rig.call("use_profile", name="plays")
    await only_running(rig, "mail", "shared")


async def test_a_project_goes_up_from_a_subfolder_outlasts_restarts_and_goes_down(rig, home):
    file = project(home, resident(script="pwd; exec cat", enabled=None))
    (inside := file.parent / "src/deep").mkdir(parents=True)
    await rig.start(resident())
    assert (await home.cli("up", cwd=inside)).stdout == "shop/bot is starting\n"
    await until(lambda: f"\n{file.parent}\n" in output(home, "shop/bot"))

    await rig.call("reload")
    await rig.restart()
    await only_running(rig, "bot", "shop/bot")
    assert [h["name"] for h in await home.json("down", cwd=inside)] == ["shop/bot"]
    await until(lambda: output(home, "shop/bot").count("] ended") == 2)
    await rig.restart()
    assert list(await states(rig)) == ["bot"]


async def test_up_again_takes_up_changes_and_a_new_name(rig, home):
    await rig.start()
    path = str(project(home, resident("kept"), resident("old")))
    await rig.call("up", path=path)
    project(home, resident("kept"), resident("new"))
    await rig.call("up", path=path)
    assert (list(await states(rig)), starts(home, "shop/kept")) == (["shop/kept", "shop/new"], 1)

    project(home, name="store")
    await rig.call("up", path=path)
    assert list(await states(rig)) == ["store/bot"]


async def test_two_folders_cannot_share_a_project_name(rig, home):
    await rig.start()
    await rig.call("up", path=str(first := project(home)))
    with pytest.raises(HarnessError, match=f"already up, from {first}"):
        await rig.call("up", path=str(project(home, folder="copy")))


async def test_a_projects_prompt_runs_at_up_and_not_with_each_daemon(rig, home):
    await rig.start()
    await rig.call("up", path=str(project(home, agent("once", triggers=None))))
    await until(lambda: "ended (exit 0)" in output(home, "shop/once"))
    await rig.restart()
    assert (await states(rig), starts(home, "shop/once")) == ({"shop/once": "stopped"}, 1)


async def test_a_project_whose_file_has_gone_is_reported_and_can_be_forgotten(rig, home):
    await rig.start(resident())
    await rig.call("up", path=str(file := project(home)))
    file.unlink()
    await rig.restart()
    assert [(f["check"], f["subject"]) for f in await rig.call("doctor")] == [
        ("unloaded_project", "project.shop")
    ]

    assert await rig.call("down", project="shop") == []
    assert [f["check"] for f in await rig.call("doctor")] == ["leftover_files"]
    with pytest.raises(HarnessError, match="the project shop is not up"):
        await rig.call("down", project="shop")


async def test_the_global_config_is_no_project_even_behind_a_symlink(home):
    home.config.symlink_to(file := home.write("~/dotfiles/harness.toml", resident()))
    refusal = await home.json("up", cwd=file.parent)
    assert refusal["message"] == f"there is no project's harness.toml in {file.parent} or above it"


@pytest.mark.parametrize(
    ("extra", "named"),
    [
        ('[channel.sb]\nurl = "https://relay.example/mcp"', "channel.sb"),
        ('[webhook.gh]\nverify = "github"', "webhook.gh"),
        ("[server]", "server"),
        ('triggers = ["channel.sb"]', "harness.bot: triggers"),
        ('schedule = "@daily"', "harness.bot: schedule"),
        ('timeout = "1m"', "harness.bot: timeout"),
        ('operating_hours = "09:00-17:00"', "harness.bot: operating_hours"),
    ],
)
def test_what_belongs_in_the_global_config_is_refused_by_name(home, extra, named):
    with pytest.raises(ConfigError) as refusal:
        load_project(file := project(home, resident(), extra))

    (error,) = refusal.value.errors
    assert error.startswith(f"{file}:")
    assert error.endswith(
        f"{named}: is not allowed in a project file; move it to the global harness.toml"
    )

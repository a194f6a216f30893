"""What a run inherits, and what it cannot leave in its log or result."""

import pytest

from tests.execution.bench import install, shell
from tests.support.home import until
from tests.support.tables import LISTEN, agent, job, webhook

KEY = "sk-9fK2mQ7xT4bW1zR8"
SHOW = "env | grep -o -E '^(ANTHROPIC|AWS_S|FORGE|NPM|PLAIN)[A-Z_]*' | sort"
OF_THE_DAEMON = ("ANTHROPIC_API_KEY", "AWS_SECRET_ACCESS_KEY", "FORGE_TOKEN", "NPM_TOKEN", "PLAIN")


def prepare(home):
    install(home, "grep", "sort")
    home.environ |= dict.fromkeys(OF_THE_DAEMON, "x")
    home.write("~/bin/claude", f"#!/bin/sh\n{SHOW}\n", mode=0o755)


async def test_an_agent_with_triggers_inherits_only_its_own_credentials(bench, home):
    prepare(home)
    await bench.run(agent(pass_env=["NPM_*"], success_check=[shell(SHOW)], after=[shell(SHOW)]))

    kept = ["ANTHROPIC_API_KEY", "NPM_TOKEN", "PLAIN"]
    assert bench.printed() == [*kept, *kept, *OF_THE_DAEMON]
    assert bench.lines()[0].startswith(
        "withheld from the agent: AWS_SECRET_ACCESS_KEY, FORGE_TOKEN; pass_env"
    )


async def test_a_clouds_keys_are_claudes_own_once_it_uses_that_cloud(bench, home):
    prepare(home)
    home.write("run.env", "CLAUDE_CODE_USE_BEDROCK=1")
    await bench.run(agent(env_file="run.env"))
    assert bench.printed() == ["ANTHROPIC_API_KEY", "AWS_SECRET_ACCESS_KEY", "PLAIN"]


async def test_a_command_and_a_scheduled_agent_inherit_everything(bench, home):
    prepare(home)
    await bench.run(job(argv=shell(SHOW)))
    await bench.run(agent(triggers=None, schedule="@daily"), 2)
    assert bench.lines() == bench.lines(2) == list(OF_THE_DAEMON)


async def test_pass_env_reaches_into_the_sandbox(bench, home):
    prepare(home)
    install(home, "bwrap")
    await bench.run(job(argv=shell(SHOW), sandbox=True, workspace=True, pass_env=["PLAIN"]))
    assert bench.lines() == ["PLAIN"]


async def test_a_secret_is_masked_across_reads_for_watchers_and_in_the_result(bench, home):
    home.write("run.env", f"API_KEY={KEY}\nMODEL=claude-sonnet-4-5-20250929")
    script = f"""printf 'it is {KEY[:9]}'; until test -e go; do sleep 0.01; done
        echo '{KEY[9:]}' $MODEL; echo "found $API_KEY" > $HARNESS_RESULT_FILE; printf sk-"""
    handle = bench.start(job(argv=shell(script), env_file="run.env"))
    await until(lambda: handle.output.scrollback.endswith(b"it is "))
    (home.path / "go").touch()
    await handle.wait()

    assert bench.lines() == ["it is [masked API_KEY] claude-sonnet-4-5-20250929", "sk-"]
    assert b"it is [masked API_KEY]" in handle.output.scrollback
    assert (bench.jobs / "review/1.result.txt").read_text() == "found [masked API_KEY]\n"


async def test_a_token_that_a_before_step_puts_in_the_context_is_masked(bench, home):
    home.write("steps.env", f"FORGE_TOKEN={KEY}")
    tell = 'echo "sent $FORGE_TOKEN" >> $HARNESS_CONTEXT_FILE'
    keys = {"steps_env_file": "steps.env", "prompt_template": "{{context}}", "argv": ["cat"]}
    await bench.run(job(before=[shell(tell)], **keys))
    await bench.run(job(before=[shell(f"{tell}; exit 1")], **keys), 2)
    for name in ("1.prompt.txt", "1.context.txt", "2.context.txt"):
        assert (bench.jobs / "review" / name).read_text() == "sent [masked FORGE_TOKEN]\n"


async def test_the_secret_of_its_webhook_is_masked(rig, home):
    file = home.write("~/hook.env", f"HOOK={KEY}\n")
    source = webhook(env_file=str(file), secret="${HOOK}")
    await rig.start(LISTEN, source, job(argv=["cat", str(file)]))
    await rig.call("trigger", name="review")
    await rig.ended(1)
    assert "HOOK=[masked HOOK]" in home.log("review", 1)


async def test_an_inherited_key_is_masked_in_an_agents_answer(bench, home):
    home.environ["ANTHROPIC_API_KEY"] = KEY
    answer = """echo '{"type": "result", "result": "it is '$ANTHROPIC_API_KEY'"}'"""
    home.write("~/bin/claude", f"#!/bin/sh\n{answer}\n", mode=0o755)
    ending = await bench.run(agent())

    assert KEY not in str([ending.to_json(), bench.lines()])
    assert (bench.jobs / "review/1.result.txt").read_text() == "it is [masked ANTHROPIC_API_KEY]"


@pytest.mark.parametrize("name", ["DATABASE_URL", "ALL_PROXY"])
async def test_a_password_in_an_inherited_url_is_masked(bench, home, name):
    install(home, "tee")
    home.environ[name] = f"scheme://me:{KEY}@127.0.0.1/app"
    await bench.run(job(argv=shell(f"echo ${name} | tee $HARNESS_RESULT_FILE")))
    assert bench.printed() == [f"[masked {name}]"]
    assert (bench.jobs / "review/1.result.txt").read_text() == f"[masked {name}]\n"


async def test_a_key_file_is_masked_though_another_is_missing(bench, home):
    home.write("app.key", KEY)
    home.write("steps.env", "OLD_KEY_FILE=gone.key\nAPP_KEY_FILE=app.key")
    await bench.run(job(argv=["true"], after=[["cat", "app.key"]], steps_env_file="steps.env"))
    assert bench.printed() == ["[masked APP_KEY_FILE]"]


@pytest.mark.parametrize("after", [[], [shell("echo sent")]])
async def test_a_result_too_large_to_mask_is_cut_and_fails_the_run(bench, home, after):
    home.write("run.env", f"API_KEY={KEY}")
    script = "(echo first; head -c 64M /dev/zero; echo $API_KEY) > $HARNESS_RESULT_FILE"
    ending = await bench.run(job(argv=shell(script), env_file="run.env", after=after))
    assert (ending.outcome, bench.printed()) == ("failed", [])
    assert ending.error == "1.result.txt was cut, as secrets are masked only up to 64 MiB"
    assert (bench.jobs / "review/1.result.txt").read_text() == "first\n"


async def test_a_run_cannot_write_a_line_of_harnesss(bench):
    forged = "2030-01-07T12:00:00.000Z] run 1 ended: success"
    await bench.run(job(argv=shell(f"printf '[harn'; sleep 0.05; echo 'ess {forged}'; exit 1")))
    assert bench.printed() == [f"[printed by the run: harness {forged}"]

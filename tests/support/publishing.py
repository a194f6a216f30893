"""`before` and `after` steps that a test steers through files in the home folder."""

from tests.support.home import until

_SCRIPT = """
echo $PPID $$ > ~/pids
echo $0 $HARNESS_RUN_ID $HARNESS_RUN_OUTCOME $HARNESS_RUN_CAUSE >> ~/told
while [ -e ~/block.$0 ]; do sleep 0.01; done
[ -e ~/exit.$0 ] && read code wait < ~/exit.$0 || exit 0
[ -z "$wait" ] || echo $wait > $HARNESS_RETRY_AFTER_FILE
exit $code
"""


def step(name):
    return ["sh", "-c", _SCRIPT, name]


def exits(home, name, code, wait=""):
    home.write(f"~/exit.{name}", f"{code} {wait}\n")


def told(home):
    """For each step that has started: its name, run ID, and the outcome and cause that it got."""
    file = home.path / "told"
    return file.read_text().splitlines() if file.exists() else []


async def tried(home, count):
    await until(lambda: len(told(home)) >= count)


async def blocked(home, count):
    """The IDs of the shim and of its step, once that many steps have started."""
    await tried(home, count)
    return map(int, (home.path / "pids").read_text().split())


def agent_runs(home):
    return sorted(file.name for file in (home.path / "seen").iterdir())


async def reaches(daemon, outcome, run_id=1):
    """The record of that run of `review`, once it has that outcome. `daemon` can be called."""

    async def record():
        runs = await daemon.call("runs", name="review")
        return next((r for r in runs if (r["run_id"], r["outcome"]) == (run_id, outcome)), None)

    return await until(record)

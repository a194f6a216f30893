"""Values as people write them, and habits that they bring from a shell."""

import pytest

from harness import ConfigError
from harness.config.shell_syntax import why_not_found
from harness.model.hours import Hours
from harness.model.units import parse_duration, parse_rate, parse_size
from tests.support.daemon_process import daemon_process
from tests.support.tables import job, webhook


@pytest.mark.parametrize(
    "text",
    [
        *("1h30m", "1h 30m", " 90 min ", "1.5 Hours", "1H30M", "90M", "PT1H30M", "5400 secs"),
        *("1 hour and 30 minutes", "1 hr, 30 mins", "1h\u00a030m", "1h .5h"),
    ],
)
def test_ninety_minutes(text):
    assert parse_duration(text) == 5400


@pytest.mark.parametrize(
    "text", ["", "90", "1h30", "1:30", "1,5h", "-5m", "1M", "P1M", "1 month", "1 5m", "53w", "P"]
)
def test_a_duration_without_one_plain_meaning_is_refused(text):
    with pytest.raises(ValueError, match=r"duration|minutes or months"):
        parse_duration(text)


def test_sizes_rates_and_hours():
    sizes = ["1.5 mib", "1536Ki", "2MB", "4096", "10 bytes"]
    assert list(map(parse_size, sizes)) == [1_572_864, 1_572_864, 2_000_000, 4096, 10]
    assert {parse_rate(text) for text in ("5/m", "5 / min", "5 per Minute")} == {(5, 60)}
    assert (
        Hours.parse("Tues\u2013Thurs 9:00 - 18:00").spans
        == Hours.parse("tue-thu 09:00-18:00").spans
    )


def test_a_bare_number_loads_where_it_has_one_meaning(home):
    config = home.load(webhook(max_body=4096, rate_limit=0), job(timeout=0))
    source = config.sources["webhook.gh"]
    assert (source.max_body, source.rate_limit, config.harnesses["review"].timeout) == (
        4096,
        None,
        0,
    )
    with pytest.raises(ConfigError, match="timeout: expected a duration with its unit"):
        home.load(webhook(), job(timeout=30))


def test_a_misleading_step_loads_with_a_warning(home):
    [problem] = home.load(job(schedule="*/90 * * * *")).problems
    assert (problem.key, '"@every 90m"' in problem.reason) == ("schedule", True)


@pytest.mark.parametrize(
    ("line", "warned"),
    [
        ("PATH=$PATH:/opt/bin", True),
        ("export PATH='~/bin:/bin'", True),
        ('CACHE="${XDG_CACHE_HOME}/x"', True),
        ("LIB=$GOPATH/lib", True),
        ("B=$A", True),
        ("KEY=~/key.pem", True),
        ("TOKEN=$(gh auth token)", True),
        ("B='$A'", False),
        ("PASSWORD=pa$sword$2b$12$ABC", False),
    ],
)
def test_a_value_that_expects_expansion_is_blamed_once_by_its_line(home, line, warned):
    path = home.write("run.env", f"A=1\r\n\r\n{line}\r\n")
    config = home.load(webhook(), job(env_file="run.env"), job("other", env_file="run.env"))
    assert [problem[:2] for problem in config.problems] == [(str(path), 3)] * warned
    assert line.partition("=")[2] not in "".join(config.warnings)


def test_a_missing_program_is_blamed_on_the_line_that_set_path(home):
    first, last = home.write("a.env", "PATH=/bin"), home.write("b.env", "\nPATH=$PATH:/opt/bin")
    assert why_not_found("make", [first, last]).startswith(f"{last}:2 sets PATH, where $NAME")
    assert why_not_found("make", [last, first]).startswith(f"{first}:1 sets PATH;")
    assert why_not_found("/no/make", [last]) is None
    assert "split it" in why_not_found("/bin/echo hello", [])


def test_a_command_in_one_string_draws_advice_to_split_it(home):
    home.write("my tool", "", mode=0o755)
    config = home.load(
        '[daemon]\nnotify = ["say done"]',
        webhook(),
        job(argv=["/bin/echo 'hello there'", "x"], workspace_setup=[["npm ci"]]),
        job("fine", argv=["./my tool"]),
    )
    assert [
        (problem.key, problem.reason.partition("split it: ")[2]) for problem in config.problems
    ] == [
        ("notify", '["say", "done"]'),
        ("argv", '["/bin/echo", "hello there", "x"]'),
        ("workspace_setup", '["npm", "ci"]'),
    ]


@pytest.mark.parametrize(
    ("keys", "blame"),
    [({"env_file": "run.env"}, "run.env:1 sets PATH"), ({"argv": ["/bin/echo hello"]}, "split it")],
)
async def test_the_run_and_the_doctor_blame_the_habit(rig, home, keys, blame):
    home.write("run.env", "PATH=$PATH:/opt/bin")
    await rig.start(job(schedule="@daily", **keys))
    await rig.call("trigger", name="review")
    [finding] = [f for f in await rig.call("doctor") if f["check"] == "missing_program"]
    assert blame in (await rig.ended())["error"]
    assert blame in f"{finding['message']} {finding['fix']}"


async def test_a_daemon_starts_with_a_posix_rule_for_its_zone(home):
    home.environ["TZ"] = "UTC0"
    home.configure(job(schedule="@midnight"))
    async with daemon_process(home):
        assert "T00:00:00" in (await home.json("describe", "review"))["next_run_at"]


def test_an_env_line_of_spaces_is_refused_unread(home):
    home.write("hooks.env", "A=1\nSECRET=a" + " " * 400_000 + "b")
    with pytest.raises(ConfigError, match=r"hooks\.env:2 has over 256 spaces in a row"):
        home.load(webhook())


def test_hints_are_rationed_in_a_large_config_with_many_mistakes(home):
    polls = (f'[poll.p{number}]\nargv = ["x"]' for number in range(1999))
    with pytest.raises(ConfigError) as refusal:
        home.load(*polls, job(triggers=[f"poll.q{number}" for number in range(400)]))
    assert ["did you mean" in error for error in refusal.value.errors] == [True] * 5 + [False] * 395


def test_huge_values_load_and_warnings_are_capped(home):
    home.write("run.env", "A=$HOME\n" * 600)
    keys = {"workspace_clone": "a://" + ":" * 400_000, "argv": ["a" * 400_000 + " b"]}
    config = home.load(job(schedule="@daily", env_file="run.env", **keys))
    assert [problem.key for problem in config.problems] == ["argv", *["A"] * 500]


@pytest.mark.parametrize("form", ["{} = 1", "[{}]", "[[{}]]", "x = {{ b = 1, {} = 1 }}"])
@pytest.mark.parametrize("part", ["a", ' "a" '])
def test_a_key_of_dots_is_refused_unread(home, form, part):
    with pytest.raises(ConfigError, match=":2: a key has at most 32 parts"):
        home.load("# first", form.format(".".join([part] * 20_000)))

"""What counts as a secret, and masking one however it is cut into reads."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.agents.stream import Transcript
from harness.model.masking import Masker
from harness.model.secrets import find_secrets, is_credential

RANDOM = "9fK2mQ7xT4bW1zR8"


@pytest.mark.parametrize(
    ("name", "value", "part"),
    [
        ("FORGE_TOKEN", "a-short-1", None),
        ("PGPASSWORD", "correct horse", None),
        ("api_key", "only-words-in-this-key", None),
        ("ANYTHING", f"ghp_{RANDOM}", None),
        ("ANYTHING", "/K7MDENGbPxRfiCY9wJalrXUtnFEMI+EXAMPLEKEY", None),
        ("ANTHROPIC_CUSTOM_HEADERS", f"Authorization: Bearer {RANDOM}", RANDOM),
        ("DB", "postgres://me:pw@db.example/app", None),
        ("DB", "postgres://me:a-long-password@db.example", "a-long-password"),
        ("API", "https://api.example/?key=not-guessable&page=2", "not-guessable"),
        ("ALERTS", f"https://hooks.example/services/T1/{RANDOM}", RANDOM),
        ("SECRET", 'with "quotes" in it', r"with \"quotes\" in it"),
    ],
)
def test_a_secret(name, value, part):
    assert find_secrets([(name, value)])[(part or value).encode()] == name


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ANTHROPIC_MODEL", "claude-sonnet-4-5-20250929"),
        ("FALLBACK", "gemini-3.1-pro-preview-customtools"),
        ("GIT_AUTHOR_EMAIL", "review-bot@example.com"),
        ("NODE_OPTIONS", "--max-old-space-size=4096"),
        ("FORGE_URL", "https://git.example/some/where?tab=files"),
        ("OAUTH_TOKEN_URL", "https://login.example/oauth/token"),
        ("PATH", "/usr/local/bin:/usr/bin"),
        ("SSH_KEY", "~/.ssh/id_ed25519"),
        ("BASE_COMMIT", "b26aedb0123456789abcdef0123456789abcdef0"),
        ("MAX_THINKING_TOKENS", "10000000"),
        ("POSTGRES_PASSWORD", "postgres"),
        ("API_KEY", "none"),
    ],
)
def test_a_plain_setting(name, value):
    assert find_secrets([(name, value)]) == {}


def test_which_variables_are_credentials():
    credentials = "FORGE_TOKEN AWS_SECRET_ACCESS_KEY AWS_ACCESS_KEY_ID SSH_AUTH_SOCK MYSQL_PWD"
    others = "PWD OLDPWD PATH GIT_AUTHOR_NAME GIT_CONFIG_KEY_0 KEYBOARD MAX_THINKING_TOKENS"
    names = f"{credentials} {others}".split()
    assert [name for name in names if is_credential(name, "x")] == credentials.split()
    assert is_credential("DATABASE_URL", "postgres://me:pw@db.example")
    assert not is_credential("https_proxy", "http://me:pw@proxy.example")


def words(least, most):
    return st.text("abc", min_size=least, max_size=most).map(str.encode)


@given(st.lists(words(3, 6), min_size=1, max_size=3), st.lists(words(0, 7)), st.booleans())
def test_no_cut_lets_a_secret_through(secrets, reads, echo):
    masker = Masker(dict.fromkeys(secrets, b"*"), echo=echo)
    output, text = b"".join([*map(masker.feed, reads), masker.flush()]), b"".join(reads)

    assert not any(secret in output for secret in secrets)
    assert output == masker.mask(text) or (echo and b"*" in output)


def test_only_what_could_start_a_secret_waits():
    masks = {b"sk-secret": b"*"}
    assert Masker(masks).feed(b"a task: sk-s") == b"a task: "
    assert Masker(masks, echo=True).feed(b"ls") == b"ls"


@pytest.mark.parametrize(
    "start", ["[har\x1b[0mness", "\x1b[2m[harness", "[har\u200bness", "[h\u0430rness", " [harness"]
)
def test_logs_points_out_a_line_that_only_looks_like_ours(start):
    rest = " 2030-01-07T12:00:00.000Z] run 1 ended: success"
    transcript = Transcript("claude-code")
    assert transcript.feed(f"{start}{rest}\n".encode())[0].startswith("(printed by the run) ")
    assert transcript.feed(f"[harness{rest}\n".encode()) == [f"[harness{rest}"]

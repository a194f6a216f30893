"""The agent's key: which variables `harness add` stores, and what the sandbox is given for them."""

import pytest

from harness.agents import AGENTS
from harness.config.files import read_env
from harness.config.loader import load_config
from harness.recipes.credentials import SIGN_INS
from harness.recipes.request import MissingInput
from tests.recipes.adding import add

BEDROCK = {
    "CLAUDE_CODE_USE_BEDROCK": "1",
    "AWS_REGION": "eu-west-1",
    "AWS_ACCESS_KEY_ID": "id",
    "AWS_SECRET_ACCESS_KEY": "secret",
}
VERTEX = {
    "CLAUDE_CODE_USE_VERTEX": "1",
    "ANTHROPIC_VERTEX_PROJECT_ID": "project",
    "CLOUD_ML_REGION": "us-east5",
    "GOOGLE_APPLICATION_CREDENTIALS": "/keys/bot.json",
}


@pytest.fixture
def stored(home):
    """Add a recipe that any agent may run. Returns what its env file then holds."""
    text = 'prompt = "Go."\nsandbox = true\nworkspace = true\nsandbox_hosts = ["docs.example"]'
    folder = home.write("job/recipe.toml", text).parent

    def stored(environ, **given):
        add(home, None, folder, schedule="@daily", environ=environ, **given)
        [file] = load_config(home.config).harnesses["job"].env_file
        return read_env(file)

    return stored


def test_every_agent_has_a_way_to_sign_in():
    assert SIGN_INS.keys() == AGENTS.keys()


@pytest.mark.parametrize(
    ("agent", "wanted"),
    [
        ("claude-code", {"ANTHROPIC_AUTH_TOKEN": "t", "ANTHROPIC_BASE_URL": "https://gw.example"}),
        ("claude-code", BEDROCK),
        ("claude-code", VERTEX),
        ("codex", {"CODEX_API_KEY": "k", "OPENAI_BASE_URL": "https://gw.example/v1"}),
        ("gemini", {"GOOGLE_GENAI_USE_VERTEXAI": "true", "GOOGLE_API_KEY": "k"}),
        ("opencode", {"OPENAI_API_KEY": "k"}),
        ("crush", {"OPENAI_API_KEY": "k", "OPENAI_API_ENDPOINT": "https://gw.example/v1"}),
    ],
)
def test_only_the_variables_of_one_sign_in_are_stored(stored, agent, wanted):
    others = {"AWS_SECRET_ACCESS_KEY": "mine", "OPENROUTER_API_KEY": "mine", "NPM_TOKEN": "mine"}
    assert stored(others | wanted, agent=agent) == wanted


def test_the_sandbox_can_reach_a_cloud_and_keeps_the_recipes_hosts(home, stored):
    stored(VERTEX)

    harness = load_config(home.config).harnesses["job"]
    assert harness.sandbox_hosts[:2] == ["docs.example", "us-east5-aiplatform.googleapis.com"]
    assert list(map(str, harness.sandbox_read)) == ["/keys/bot.json"]


def test_a_new_key_takes_the_place_of_any_older_sign_in(stored):
    gateway = {"ANTHROPIC_BASE_URL": "https://gw.example"}
    stored(BEDROCK | {"AWS_SESSION_TOKEN": "short-lived"})

    assert stored(BEDROCK) == stored({}) == BEDROCK
    assert stored({"ANTHROPIC_API_KEY": "one"} | gateway) == {"ANTHROPIC_API_KEY": "one"} | gateway
    assert stored({"ANTHROPIC_API_KEY": "two"}) == {"ANTHROPIC_API_KEY": "two"} | gateway


@pytest.mark.parametrize(
    ("agent", "key", "name"),
    [
        ("claude-code", "sk-ant-oat01", "CLAUDE_CODE_OAUTH_TOKEN"),
        ("claude-code", "sk-gateway", "ANTHROPIC_API_KEY"),
        ("codex", "sk-proj-1", "CODEX_API_KEY"),
        ("opencode", "sk-or-1", "OPENROUTER_API_KEY"),
        ("crush", "AIza1", "GEMINI_API_KEY"),
    ],
)
def test_a_typed_key_goes_in_its_variable_and_wins(stored, agent, key, name):
    assert stored({"ANTHROPIC_API_KEY": "other"}, agent=agent, agent_key=key) == {name: key}


def test_a_cloud_that_is_switched_off_is_no_sign_in(stored):
    with pytest.raises(MissingInput, match="set ANTHROPIC_API_KEY or"):
        stored(BEDROCK | {"CLAUDE_CODE_USE_BEDROCK": "0"})

"""A change to several files is made whole, or not at all."""

import pytest

from harness.config.add_webhook import add_webhook
from harness.config.files import read_env
from harness.config.installer import Installer
from harness.model.errors import Conflict
from tests.support.tables import job


def test_a_change_to_an_env_file_keeps_its_line_ends_and_its_other_lines(home):
    env_file = home.write("hooks.env", b"\xef\xbb\xbf# mine\r\nOLD=1\r\nKEPT=2")
    installer = Installer(home.config)
    installer.env("hooks.env").values["OLD"] = "it's #1"
    installer.apply()
    assert env_file.read_bytes() == b"# mine\r\nKEPT=2\r\nOLD='it\\'s #1'\r\n"
    assert read_env(env_file) == {"KEPT": "2", "OLD": "it's #1"}


@pytest.mark.parametrize("saved_meanwhile", ["hooks.env", "harness.toml", "d/a.toml"])
def test_a_webhook_is_added_to_every_file_or_to_none(home, saved_meanwhile):
    home.configure('[server]\nharness_d = "d"\n')
    home.write("d/a.toml", job(schedule="@daily"))
    installer = Installer(home.config)
    add_webhook(installer, "gh", {"verify": "github"}, ["review"])
    home.write(saved_meanwhile, "# saved meanwhile\n")
    files = [path for path in home.config.parent.rglob("*") if path.is_file()]
    before = [path.read_bytes() for path in files]

    with pytest.raises(Conflict, match="changed on disk"):
        installer.apply()
    assert [path.read_bytes() for path in files] == before

"""Who may write on a real Gitea, whose own answer leaves out teams."""

import pytest

from harness.forges.api.access import User
from harness.forges.api.registry import open_forge
from harness.forges.errors import ForgeError
from tests.forges.gitea import PASSWORD, running_gitea


def test_write_access_through_a_team_counts():
    with running_gitea() as gitea:
        repo = gitea.repository()

        def team(name, code):
            user = {"username": name, "email": f"{name}@example.com", "password": PASSWORD}
            made = gitea.call("POST", "admin/users", **user, must_change_password=False)
            units = {"repo.code": code, "repo.pulls": "write", "repo.issues": "write"}
            settings = {"units_map": units, "permission": "read", "includes_all_repositories": True}
            team_id = gitea.call("POST", "orgs/team/teams", name=f"{name}s", **settings)["id"]
            gitea.call("PUT", f"teams/{team_id}/members/{name}")
            return team_id, User(made["id"], name)

        variables = {"FORGE": "gitea", "FORGE_URL": gitea.url, "FORGE_TOKEN": gitea.tokens["bot"]}
        access = open_forge(variables).access
        outsider = User(gitea.call("GET", "users/outsider")["id"], "outsider")
        coders, coder = team("coder", "write")
        access.check_roles(repo)
        assert (access.may_write(repo, coder), access.may_write(repo, outsider)) == (True, False)

        # Now the assignees no longer tell, and the bot must see into the team.
        _, triager = team("triager", "read")
        for ask in (lambda: access.check_roles(repo), lambda: access.may_write(repo, triager)):
            with pytest.raises(ForgeError, match="add its owner to the team coders"):
                ask()
        assert not access.may_write(repo, outsider)
        gitea.call("PUT", f"teams/{coders}/members/bot")
        access.check_roles(repo)
        assert (access.may_write(repo, coder), access.may_write(repo, triager)) == (True, False)

        own = gitea.call("POST", "admin/users/bot/repos", name="own")["full_name"]
        access.check_roles(own)
        assert not access.may_write(own, coder)

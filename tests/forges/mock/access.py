import hashlib

from tests.forges.mock.forge import USERS
from tests.forges.mock.routes import github, gitlab, or_404

REPOSITORY_ID = 555


def github_user(login):
    return {"id": USERS[login], "login": login}


def gitlab_user(login):
    return {"id": USERS[login], "username": login}


def gitlab_project_id(name):
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:3])


def _repositories(forge):
    names = (f"{path.parent.name}/{path.stem}" for path in forge.folder.glob("*/*.git"))
    return {name: name for name in names}


@github("GET", "user")
def github_token_owner(forge, request):
    return github_user("bot")


@github("GET", "repos/{repo}")
def github_repository(forge, request, repo):
    renamed = forge.app.renamed if forge.app else {}
    name, role = or_404(_repositories(forge) | renamed, repo.lower()), forge.roles["bot"]
    may = {"admin": role == "admin", "push": role != "read", "pull": True}
    if forge.app:
        may = dict.fromkeys(may, False)
    return {"id": REPOSITORY_ID, "full_name": name, "default_branch": "main", "permissions": may}


@github("GET", "repos/{repo}/collaborators/{login}/permission")
def github_permission(forge, request, repo, login):
    if login.endswith("[bot]"):
        return {"permission": "none"}
    return {"permission": or_404(forge.roles, login)}


@gitlab("GET", "user")
def gitlab_token_owner(forge, request):
    return gitlab_user("bot") | {"commit_email": "1-bot@users.noreply.gitlab.example"}


@gitlab("GET", "projects/{repo}")
def gitlab_project(forge, request, repo):
    by_name = _repositories(forge)
    by_id = {str(gitlab_project_id(name)): name for name in by_name}
    return {"path_with_namespace": or_404(by_name | by_id, repo.lower()), "default_branch": "main"}


@gitlab("GET", "projects/{repo}/members/all/{id}")
def gitlab_member(forge, request, repo, id):
    role = or_404({USERS[login]: role for login, role in forge.roles.items()}, id)
    return {"state": "active", "access_level": {"admin": 40, "write": 30, "read": 20}[role]}

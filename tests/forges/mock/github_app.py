"""A GitHub App: its key, its installation, and what its tokens may not do."""

import re
import time
from functools import cache
from secrets import token_hex

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.forges.mock.access import REPOSITORY_ID, github_user
from tests.forges.mock.routes import Refusal, Reply, github, or_404

APP_ID, INSTALLATION = "4321", 77
_FOR_THE_JWT = r"/api/v3/(app|app/installations/.*|repos.*/installation)"
_NEEDS = {"hooks": "repository_hooks", "statuses": "statuses", "check-runs": "checks"}


@cache
def private_key(number=0):
    return rsa.generate_private_key(65537, 2048)


def pem(key):
    """In the form that GitHub gives."""
    form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(*form, serialization.NoEncryption())


class MockApp:
    def __init__(self, *repos):
        self.repos, self.renamed = set(repos), {}
        self.permissions = {"metadata": "read", "actions": "read", "checks": "read"}
        self.permissions |= dict.fromkeys(
            ("contents", "issues", "pull_requests", "statuses", "repository_hooks"), "write"
        )
        self.tokens = {}
        """The repositories that each is for."""

    def check(self, request, token):
        if re.fullmatch(_FOR_THE_JWT, request.path):
            return self._check_jwt(token)
        if token not in self.tokens:
            raise Refusal(401, "Bad credentials")
        needed = (name for part, name in _NEEDS.items() if part in request.path.split("/"))
        if request.path == "/api/v3/user" or not self.permissions.keys() >= {*needed}:
            raise Refusal(403, "Resource not accessible by integration")
        found = re.match(r"/api/v3/repos/([^/]+/[^/]+)|/(.+)\.git/", request.path)
        repo = found and (found[1] or found[2]).lower()
        # Forks are public.
        is_public = repo and repo.endswith("/fork") and request.method == "GET"
        if repo and not is_public and self.renamed.get(repo, repo) not in self.tokens[token]:
            raise Refusal(404, "Not Found")
        return None

    def _check_jwt(self, token):
        try:
            options = {"issuer": APP_ID, "options": {"require": ["iat", "exp"]}}
            claims = jwt.decode(token, private_key().public_key(), ["RS256"], **options)
        except jwt.InvalidTokenError:
            raise Refusal(401, "A JSON web token could not be decoded") from None
        if claims["exp"] > time.time() + 600:
            raise Refusal(401, "'Expiration time' claim ('exp') is too far in the future")


@github("GET", "app")
def get_app(forge, request):
    return {"id": int(APP_ID), "slug": "bot"}


@github("GET", "users/{login}")
def get_user(forge, request, login):
    return or_404({"bot[bot]": github_user("bot") | {"login": login}}, login)


@github("GET", "repos/{repo}/installation")
def get_installation(forge, request, repo):
    if repo in forge.app.renamed:
        moved = f"{forge.url}/api/v3/repositories/{REPOSITORY_ID}/installation"
        return Reply(None, status=301, headers={"Location": moved})
    return or_404({name: {"id": INSTALLATION} for name in forge.app.repos}, repo.lower())


@github("GET", "repositories/{id}/installation")
def get_installation_by_id(forge, request, id):
    return {"id": INSTALLATION}


@github("POST", "app/installations/{id}/access_tokens")
def make_token(forge, request, id):
    app, asked = or_404({INSTALLATION: forge.app}, id), request.body
    repos = {f"team/{name.lower()}" for name in asked.get("repositories", [])}
    if asked.get("repository_ids") == [REPOSITORY_ID]:
        repos = set(app.renamed.values())
    if not repos <= app.repos:
        raise Refusal(422, "There is at least one repository that does not exist")
    app.tokens[token := f"ghs_{APP_ID}_{token_hex(40)}"] = repos or app.repos
    return {"token": token, "permissions": asked.get("permissions", app.permissions)}

from tests.forges.mock.routes import github, gitlab


@github("GET", "repos/{repo}/hooks")
@gitlab("GET", "projects/{repo}/hooks")
def list_hooks(forge, request, repo):
    return forge.hooks[repo]


@github("POST", "repos/{repo}/hooks")
@gitlab("POST", "projects/{repo}/hooks")
def add_hook(forge, request, repo):
    forge.hooks[repo].append({"id": next(forge.ids), **request.body})
    return forge.hooks[repo][-1]


@github("DELETE", "repos/{repo}/hooks/{id}")
@gitlab("DELETE", "projects/{repo}/hooks/{id}")
def remove_hook(forge, request, repo, id):
    forge.hooks[repo] = [hook for hook in forge.hooks[repo] if hook["id"] != id]

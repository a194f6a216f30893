"""A stand-in for Gitea's Actions runner, which no package has. It speaks the runner's protocol."""

import httpx


class ActionsRunner:
    def __init__(self, gitea, repo):
        self._url, self._headers = f"{gitea.url}/api/actions/runner.v1.RunnerService/", {}
        token = gitea.call("POST", f"repos/{repo}/actions/runners/registration-token")["token"]
        runner = self._call("Register", name="test", token=token, labels=["linux"])["runner"]
        self._headers = {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}

    def fail_a_job(self, *log):
        """Returns False if none is waiting."""
        if not (task := self._call("FetchTask").get("task")):
            return False
        rows = [{"time": "2030-01-01T00:00:00Z", "content": line} for line in log]
        self._call("UpdateLog", taskId=task["id"], index=0, rows=rows, noMore=True)
        self._call("UpdateTask", state={"id": task["id"], "result": "RESULT_FAILURE"})
        return True

    def _call(self, method, **body):
        options = {"headers": self._headers, "trust_env": False, "timeout": 60}
        response = httpx.post(self._url + method, json=body, **options)
        assert response.is_success, response.text
        return response.json()

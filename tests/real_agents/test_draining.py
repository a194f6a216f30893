"""The manual's guide to draining a durable MCP queue, with the real Claude Code."""

import json

from mcp import types

from tests.channels.official import OfficialServer
from tests.real_agents.model import Call, Say
from tests.support.examples import ROOT, examples_in
from tests.support.home import until

GUIDE = examples_in(ROOT / "docs/channels.md")[0]
TOKEN = "a-token-for-the-queue"
CLAIM = Call("mcp__todos__claim_next", {})


class TodoQueue(OfficialServer):
    """Holds each todo until it is claimed."""

    def __init__(self, *todos):
        super().__init__(on_list_tools=self._list_tools, on_call_tool=self._claim_next)
        self.todos, self.authorizations = list(todos), set()

    async def _list_tools(self, context, params):
        tool = types.Tool(name="claim_next", input_schema={"type": "object"})
        return types.ListToolsResult(tools=[tool])

    async def _claim_next(self, context, params):
        self.authorizations.add(context.request.headers["authorization"])
        todo = self.todos.pop(0) if self.todos else "none"
        return types.CallToolResult(content=[types.TextContent(type="text", text=todo)])


async def test_the_agent_drains_the_queue_and_reminders_add_no_runs(agents, home, model):
    home.environ |= agents.variables("claude-code")
    home.write("todos.env", f"TODOS_TOKEN={TOKEN}\n")
    model.script(CLAIM, CLAIM, Say("Drained."))
    async with TodoQueue("the todo from the night").serving() as queue:
        home.configure(GUIDE.replace("https://switchboard.example/mcp/reviews", queue.url))
        await agents.start()
        call = agents.daemon.client.call

        run = await agents.finished("drain")
        assert (run.record["trigger"], run.outcome, run.denials) == ("catch_up", "success", 0)
        assert "the todo from the night" in model.tool_results[0]

        model.script(CLAIM, CLAIM, CLAIM, Say("Drained."))
        await call("pause")
        queue.todos += ["first todo", "second todo"]
        del queue.sessions[1:]  # the daemon's is the first
        for todo_id in ("t1", "t2", "t1", "t1"):
            await queue.ring("A todo is waiting", todo_id=todo_id, queue="reviews")

        async def all_heard():
            return len(await call("deliveries")) == 4

        await until(all_heard)
        assert len(await call("queue")) == 2
        await call("resume")

        async def succeeded():
            return [r["outcome"] for r in await call("runs", name="drain")].count("success") == 3

        await until(succeeded, timeout=90)
        assert (queue.todos, queue.authorizations) == ([], {f"Bearer {TOKEN}"})
        assert await call("queue") == []
        assert TOKEN not in json.dumps([request.body for request in model.requests])
        await home.cli("daemon", "stop", "--all")

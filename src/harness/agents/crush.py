"""Crush: `crush run`, which prints plain text and approves every tool by itself."""

from collections.abc import Mapping

from harness.agents.base import Agent, Options, Report, flag
from harness.agents.providers import PROVIDER_KEYS, provider_hosts


class Crush(Agent):
    program = "crush"
    flags = frozenset({"model"})
    api_keys = PROVIDER_KEYS
    asks_permission = False
    can_ignore_workspace = False
    prints_json = False

    def one_shot(self, options: Options, prompt: str | None) -> list[str]:
        return [
            # On a terminal its spinner would end up in the log and the answer.
            *(self.program, "run", "--quiet"),
            *flag("--model", options.model),
            *options.args,
            *([] if prompt is None else ["--", prompt]),
        ]

    def api_hosts(self, env: Mapping[str, str]) -> list[str]:
        return provider_hosts(env, base_url_suffix="_API_ENDPOINT")

    def observe_text(self, line: str, report: Report) -> None:
        # Nothing marks where the last message starts, so the answer is all that it says.
        report.add_to_answer(line + "\n")

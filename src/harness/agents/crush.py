"""Crush: `crush run`, which prints plain text and approves every tool by itself."""

from harness.agents.base import Agent, Options, flag


class Crush(Agent):
    program = "crush"
    flags = frozenset({"model", "quiet"})
    api_keys = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "OPENROUTER_API_KEY")

    def one_shot(self, options: Options, prompt: str | None) -> list[str]:
        return [
            *(self.program, "run"),
            *flag("--model", options.model),
            *flag("--quiet", options.quiet),
            *options.args,
            *([] if prompt is None else ["--", prompt]),
        ]

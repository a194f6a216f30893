"""The providers' APIs: which calls are forwarded, and where an answer says what it used."""

import re
from abc import ABC, abstractmethod
from typing import Any, ClassVar

from harness.agents.relaying import Provider
from harness.agents.values import lookup
from harness.model.records import Json

_ORDINARY_MODES = (None, "standard", "default", "auto", "global", "not_available")


class Api(ABC):
    provider: ClassVar[Provider]
    flavor: ClassVar[str] = "default"
    """genai-prices' name for the API."""
    paths: ClassVar[re.Pattern[str]]
    """With the query. The group `free` matches a call that costs nothing."""
    usage_field: ClassVar[str] = "usage"
    model_field: ClassVar[str] = "model"

    @abstractmethod
    def merge(self, answer: Json, event: Json) -> Json:
        """`answer` after one more event of a stream, in the form of an unstreamed answer."""

    @abstractmethod
    def is_last(self, event: Json) -> bool:
        """Whether the event brings the final usage."""

    def searches(self, answer: Json) -> int:
        """The web searches that are billed, but are left out of the answer's usage."""
        return 0

    def side_calls(self, answer: Json) -> list[Json]:
        """More answers, for work that the provider did meanwhile and bills apart."""
        return []

    def modes(self, answer: Json) -> dict[str, str]:
        """The settings that make the price differ from the model's ordinary one."""
        return {
            name: str(value)
            for name in ("speed", "service_tier", "inference_geo")
            if (value := lookup(answer, self.usage_field, name) or answer.get(name))
            not in _ORDINARY_MODES
        }


class Anthropic(Api):
    provider = "anthropic"
    paths = re.compile(r"(/v1)?/messages(?P<free>/count_tokens)?(\?beta=true)?")

    def merge(self, answer: Json, event: Json) -> Json:
        match event:
            case {"type": "message_start", "message": {"usage": dict()} as message}:
                return dict(message)
            case {"type": "message_delta", "usage": dict(usage)}:
                totals = {name: value for name, value in usage.items() if value is not None}
                return answer | {"usage": answer.get("usage", {}) | totals}
        return answer

    def is_last(self, event: Json) -> bool:
        return event.get("type") == "message_delta"

    def side_calls(self, answer: Json) -> list[Json]:
        """An advisor's turn, or a compaction."""
        return [
            {"model": step.get("model") or answer.get("model"), "usage": step}
            for step in _objects(lookup(answer, "usage", "iterations"))
            if step.get("type") != "message"
        ]


class OpenAI(Api):
    provider = "openai"
    flavor = "responses"
    paths = re.compile(r"/responses")

    def merge(self, answer: Json, event: Json) -> Json:
        return response if isinstance(response := event.get("response"), dict) else answer

    def is_last(self, event: Json) -> bool:
        return bool(lookup(event, "response", "usage"))

    def searches(self, answer: Json) -> int:
        return sum(item.get("type") == "web_search_call" for item in _objects(answer.get("output")))


class Google(Api):
    provider = "google"
    paths = re.compile(
        r"(/v1(alpha|beta)?)?/models/(?P<model>\w[\w.-]*):"
        r"(generateContent|streamGenerateContent\?alt=sse|(?P<free>countTokens))",
        re.ASCII,
    )
    usage_field = "usageMetadata"
    model_field = "modelVersion"

    def merge(self, answer: Json, event: Json) -> Json:
        return answer | event

    def is_last(self, event: Json) -> bool:
        return any(each.get("finishReason") for each in _objects(event.get("candidates")))

    def searches(self, answer: Json) -> int:
        candidates = _objects(answer.get("candidates"))
        queries = (lookup(each, "groundingMetadata", "webSearchQueries") for each in candidates)
        return sum(len(each) for each in queries if isinstance(each, list))


APIS: dict[Provider, Api] = {api.provider: api for api in (Anthropic(), OpenAI(), Google())}


def _objects(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []

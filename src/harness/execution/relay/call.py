"""One call to a model: reads the answer as it passes, to learn what it used."""

import json
from contextlib import suppress
from time import monotonic

from genai_prices import Usage
from genai_prices.data_snapshot import get_snapshot

from harness.execution.relay.apis import Api
from harness.execution.relay.prices import Use
from harness.model.lines import LineBuffer
from harness.model.records import Json
from harness.model.units import MIB

MAX_EVENT = 64 * MIB
"""Of one event in a stream, or of a whole answer that is not streamed."""
# For estimates.
BYTES_PER_TOKEN = 4
TOKENS_PER_SECOND = 50
"""A model that thinks, or does not stream, sends nothing while it writes."""


class Call:
    def __init__(self, api: Api, model: str, request_bytes: int) -> None:
        self.api = api
        self.is_complete = False
        self._model = model
        self._request_bytes = request_bytes
        self._began = monotonic()
        self._answer: Json = {}
        self._generated_bytes = 0
        self._lines = LineBuffer(MAX_EVENT)

    def read_stream(self, data: bytes) -> None:
        """All three providers put each event's JSON on one line."""
        for line in self._lines.feed(data):
            if line.startswith(b"data:") and (event := _parse(line.removeprefix(b"data:"))):
                self._answer = self.api.merge(self._answer, event)
                self._generated_bytes += len(str(event.get("delta") or event.get("candidates", "")))
                self.is_complete |= self.api.is_last(event)

    def read_whole(self, body: bytes) -> None:
        self._answer, self._generated_bytes = _parse(body), len(body)
        self.is_complete = True

    def uses(self) -> list[Use]:
        """What to charge if the call were to end now."""
        answer = self._answer
        return [self._use(each) for each in (answer, *self.api.side_calls(answer))]

    def _use(self, answer: Json) -> Use:
        api, counts = self.api, {}
        provider = get_snapshot().find_provider(None, api.provider, None)
        with suppress(ValueError):  # the answer has no usage
            counts = dict(vars(provider.extract_usage(answer, api_flavor=api.flavor)[1]))
        is_estimate = not (self.is_complete and counts)
        if is_estimate:
            seconds = int(monotonic() - self._began)
            counts.setdefault("input_tokens", self._request_bytes // BYTES_PER_TOKEN)
            counts["output_tokens"] = max(
                counts.get("output_tokens", 0),
                self._generated_bytes // BYTES_PER_TOKEN,
                seconds * TOKENS_PER_SECOND,
            )
        if searches := api.searches(answer):
            counts["web_searches"] = searches
        model = str(answer.get(api.model_field) or self._model)
        return Use(provider, model, api.modes(answer), Usage(**counts), is_estimate)


def _parse(text: bytes) -> Json:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            return value
    return {}

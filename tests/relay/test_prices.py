"""From a provider's answer to dollars, against figures that were worked out by hand."""

import json

import pytest

from harness.execution.relay import call as calls
from harness.execution.relay.apis import APIS
from harness.execution.relay.call import Call
from harness.execution.relay.prices import Prices

MILLION = 1_000_000


def streamed(provider, *events, model="asked-for", request_bytes=0):
    call = Call(APIS[provider], model, request_bytes)
    stream = "".join(f"event: e\r\ndata: {json.dumps(event)}\r\n\r\n" for event in events).encode()
    for start in range(0, len(stream), 7):
        call.read_stream(stream[start : start + 7])
    return call


def cost(call, **overrides):
    costs = [Prices(overrides).known_cost(use) for use in call.uses()]
    return None if None in costs else round(sum(costs), 6)


def claude(**usage):
    message = {"model": "claude-opus-5-6", "usage": {"input_tokens": 1000, "output_tokens": 1}}
    ending = {"input_tokens": None, "output_tokens": 1000} | usage
    events = (
        {"type": "message_start", "message": message},
        {"type": "message_delta", "usage": ending},
    )
    return streamed("anthropic", *events)


ADVICE = {"type": "advisor_message", "model": "claude-opus-4-1", "input_tokens": 1000}


@pytest.mark.parametrize(
    ("usage", "dollars"),
    [
        ({}, 0.024),
        ({"service_tier": "standard", "speed": "standard", "inference_geo": "global"}, 0.024),
        ({"cache_read_input_tokens": MILLION}, 0.224),
        ({"cache_creation_input_tokens": MILLION}, 5.024),
        ({"server_tool_use": {"web_search_requests": 2}}, 0.044),
        ({"speed": "fast"}, 0.048),
        ({"iterations": [{"type": "message"}, ADVICE | {"output_tokens": 1000}]}, 0.114),
        ({"inference_geo": "us"}, None),
    ],
)
def test_an_anthropic_answer(usage, dollars):
    assert cost(claude(**usage)) == dollars


@pytest.mark.parametrize(
    ("more", "dollars"),
    [
        ({"service_tier": "default"}, 0.048),
        ({"service_tier": "priority"}, 0.096),
        ({"service_tier": "unheard-of"}, None),
        ({"output": [{"type": "web_search_call"}, {"type": "message"}]}, 0.058),
        ({"model": "openai/gpt-6.3-astra"}, 0.048),
    ],
)
def test_an_openai_answer(more, dollars):
    usage = {"input_tokens": 1000, "output_tokens": 1000}
    ending = {"response": {"model": "gpt-6.3-astra", "usage": usage} | more}
    assert cost(streamed("openai", {"response": {"usage": None}}, ending)) == dollars


def test_a_gemini_answer_counts_its_last_usage_with_its_thoughts():
    def event(written, **candidate):
        usage = {
            "promptTokenCount": 1000,
            "candidatesTokenCount": written,
            "thoughtsTokenCount": 500,
        }
        return {"candidates": [candidate], "usageMetadata": usage}

    last = event(500, finishReason="STOP", groundingMetadata={"webSearchQueries": ["a"]})
    call = streamed("google", event(5), last, model="gemini-3.1-pro-preview")
    assert cost(call) == 0.002 + 0.012 + 0.014


def test_an_answer_that_is_not_streamed():
    call = Call(APIS["anthropic"], "claude-haiku-4-5", 0)
    call.read_whole(json.dumps({"usage": {"input_tokens": MILLION, "output_tokens": 0}}).encode())
    assert cost(call) == 1


def test_a_price_of_ones_own_holds_in_every_mode():
    call = claude(cache_read_input_tokens=1000, inference_geo="us")
    assert cost(call, **{"claude-opus-5-6": {"input": 100, "output": 0}}) == 0.2
    assert cost(call, **{"claude-opus-5-6": {"input": 0, "output": 0}}) == 0


@pytest.mark.parametrize("provider", APIS)
def test_the_highest_price_is_above_that_of_every_known_model(provider):
    [use] = streamed(provider, {"delta": "x" * 4000}, request_bytes=4000).uses()
    prices = Prices({})
    known = [prices.known_cost(use._replace(model=model.id)) or 0 for model in use.provider.models]
    assert prices.highest_cost(use) >= max(known) > 0


def test_a_cut_answer_is_estimated_by_its_size_or_else_by_its_time(monkeypatch):
    call = streamed("openai", {"delta": "x" * 4000}, request_bytes=8000)
    [use] = call.uses()
    assert (use.is_estimate, use.usage.input_tokens, use.usage.output_tokens) == (True, 2000, 1000)
    monkeypatch.setattr(calls, "monotonic", lambda now=calls.monotonic: now() + 100)
    assert call.uses()[0].usage.output_tokens == 5000


@pytest.mark.parametrize("provider", APIS)
@pytest.mark.parametrize("junk", [None, 7, "text", [7], {"usage": 7}, {"input_tokens": -1}])
def test_an_answer_that_makes_no_sense_is_estimated(provider, junk):
    fields = ("message", "usage", "response", "candidates", "usageMetadata", "output", "model")
    events = [dict.fromkeys(fields, junk) | {"type": f"message_{e}"} for e in ("start", "delta")]
    [use] = streamed(provider, junk, *events, request_bytes=4000).uses()
    assert (use.is_estimate, Prices({}).highest_cost(use) > 0) == (True, True)


def test_details_that_contradict_the_totals_are_ignored():
    usage = {
        "input_tokens": 1000,
        "input_tokens_details": {"cached_tokens": 5000},
        "output_tokens": 0,
    }
    assert cost(streamed("openai", {"response": {"usage": usage}}, model="gpt-6.3-astra")) == 0.008

"""The providers' streaming APIs: how to read a request, and the events of a reply."""

import json
from uuid import uuid4


class AnthropicMessages:
    def tool_names(self, body):
        return [tool["name"] for tool in body.get("tools", [])]

    def tool_results(self, body):
        contents = [m["content"] for m in body["messages"] if isinstance(m["content"], list)]
        blocks = [block for content in contents for block in content]
        return [_text(block["content"]) for block in blocks if block["type"] == "tool_result"]

    def say(self, body, text, usage):
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
        return self._events(body, block, delta, "end_turn", usage)

    def call(self, body, tool, arguments, usage):
        block = {"type": "tool_use", "id": _new_id("toolu"), "name": tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        return self._events(body, block, delta, "tool_use", usage)

    def _events(self, body, block, delta, stop_reason, usage):
        message = {
            "id": _new_id("msg"),
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": [],
            "usage": {"input_tokens": usage[0], "output_tokens": 1},
        }
        ending = {"delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": usage[1]}}
        return [
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", **ending},
            {"type": "message_stop"},
        ]


class OpenAIResponses:
    def tool_names(self, body):
        namespaces = [space for item in body["input"] for space in item.get("tools", [])]
        tools = [*body.get("tools", []), *(tool for space in namespaces for tool in space["tools"])]
        return [tool.get("name", tool["type"]) for tool in tools]

    def tool_results(self, body):
        return [_text(item["output"]) for item in body["input"] if "output" in item]

    def say(self, body, text, usage):
        content = [{"type": "output_text", "text": text}]
        return self._events({"type": "message", "role": "assistant", "content": content}, usage)

    def call(self, body, tool, arguments, usage):
        if isinstance(arguments, str):
            item = {"type": "custom_tool_call", "input": arguments}
        else:
            item = {"type": "function_call", "arguments": json.dumps(arguments)}
        return self._events({**item, "name": tool, "call_id": _new_id("call")}, usage)

    def _events(self, item, usage):
        response = {"id": _new_id("resp")}
        tokens = {"input_tokens": usage[0], "output_tokens": usage[1], "total_tokens": sum(usage)}
        return [
            {"type": "response.created", "response": response},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {**response, "usage": tokens}},
        ]


class GeminiContent:
    def tool_names(self, body):
        groups = [group.get("functionDeclarations", []) for group in body.get("tools", [])]
        return [tool["name"] for group in groups for tool in group]

    def tool_results(self, body):
        parts = [part for content in body["contents"] for part in content["parts"]]
        results = [p["functionResponse"]["response"] for p in parts if "functionResponse" in p]
        return [result.get("output") or result["error"] for result in results]

    def say(self, body, text, usage):
        return self._events({"text": text}, usage)

    def call(self, body, tool, arguments, usage):
        return self._events({"functionCall": {"name": tool, "args": arguments}}, usage)

    def _events(self, part, usage):
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        tokens = {"promptTokenCount": usage[0], "candidatesTokenCount": usage[1]}
        return [{"candidates": [candidate], "usageMetadata": tokens}]


APIS = {
    "/v1/messages": AnthropicMessages(),
    "/v1/responses": OpenAIResponses(),
    ":streamGenerateContent": GeminiContent(),
}


def api_for(path):
    path = path.partition("?")[0]
    return next((api for ending, api in APIS.items() if path.endswith(ending)), None)


def _text(content):
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def _new_id(prefix):
    return f"{prefix}_{uuid4().hex}"

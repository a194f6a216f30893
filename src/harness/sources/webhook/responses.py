"""A listener's JSON responses."""

import json
from collections.abc import Mapping

from starlette.responses import Response

from harness.model.records import Json


class JsonResponse(Response):
    """Encoded once, so that a constant response costs nothing to send again."""

    media_type = "application/json"

    def __init__(self, status: int, fields: Json, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(json.dumps(fields), status, headers)
        self.fields = fields


EMPTY = Response()
UNAUTHORIZED = JsonResponse(401, {"error": "unauthorized"})
NOT_FOUND = JsonResponse(404, {"error": "not_found"})
NOT_ALLOWED = JsonResponse(405, {"error": "method_not_allowed"}, {"Allow": "POST"})
TOO_LARGE = JsonResponse(413, {"error": "payload_too_large"})
UNAVAILABLE = JsonResponse(503, {"error": "unavailable"})

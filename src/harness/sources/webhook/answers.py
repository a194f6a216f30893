"""A listener's JSON responses."""

import json
from collections.abc import Mapping

from starlette.responses import Response

from harness.model.records import Json


class Answer(Response):
    """Encoded when it is made, so one that never varies is made once and sent many times."""

    media_type = "application/json"

    def __init__(self, status: int, fields: Json, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(json.dumps(fields), status, headers)
        self.fields = fields


EMPTY = Response()
UNAUTHORIZED = Answer(401, {"error": "unauthorized"})
NOT_FOUND = Answer(404, {"error": "not_found"})
NOT_ALLOWED = Answer(405, {"error": "method_not_allowed"}, {"Allow": "POST"})
TOO_LARGE = Answer(413, {"error": "payload_too_large"})
UNAVAILABLE = Answer(503, {"error": "unavailable"})

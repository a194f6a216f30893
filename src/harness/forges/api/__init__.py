"""The forges' REST APIs: one module for each forge, and one for each resource."""

import sys

# httpx imports its own command line if it can, with rich and pygments. That would be a quarter of
# the time that a verb takes to start.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]

"""The relay: a process beside a sandboxed run, which holds the model's key and counts the cost.

agent → the shim's proxy → relay → provider

`routing` runs in the daemon and `process` in the shim. The rest runs in the relay itself, whose
libraries are too large for a shim.
"""

import sys

# httpx would import its own command line, which takes a fifth of the relay's start.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]

"""A run's account: the calls that are open, and the sum of those that have ended."""

import re
import threading
from collections.abc import Callable, Iterable

from harness.execution.relay.call import Call
from harness.execution.relay.prices import Prices, Use
from harness.execution.script import RelayConfig
from harness.execution.spend import Spend, save_spend

MAX_MODELS = 20
MAX_NOTES = 50
MAX_NOTE_LENGTH = 300
_MODEL_NAME = re.compile(r"\w[\w.:/@-]{0,127}", re.ASCII)


class Meter:
    """Safe in any thread."""

    def __init__(self, config: RelayConfig, tell_shim: Callable[..., None]) -> None:
        self._max_cost = config.settings.max_cost
        self._prices = Prices(config.settings.prices)
        self._shim_folder = config.shim_folder
        self._tell_shim = tell_shim
        self._lock = threading.Condition()
        self._settled: Spend = {"cost_usd": 0}
        self._open: set[Call] = set()
        self._notes: set[str] = set()
        self._is_closed = False

    def admit(self, call: Call) -> bool:
        """Open the call, unless the run has reached its cap or is over."""
        with self._lock:
            # The agent may have had an answer whose thread has yet to settle it.
            answered = [other for other in self._open if other.is_complete]
            spent = self._total_with(answered)["cost_usd"]
            if self._max_cost is not None and spent >= self._max_cost:
                self.note(f"refused a call, as the run has reached its cap of ${self._max_cost:g}")
                self._tell_shim(over_budget=True)
            elif not self._is_closed:
                self._open.add(call)
            return call in self._open

    def discard(self, call: Call) -> None:
        """The provider did not get the call or refused it, so it costs nothing."""
        with self._lock:
            self._open.discard(call)
            self._lock.notify_all()
            save_spend(self._shim_folder, self._total_with(self._open))

    def settle(self, call: Call) -> None:
        with self._lock:
            if call not in self._open:
                return
            for use in call.uses():
                self._settled = self._add(self._settled, use)
                if use.is_estimate:
                    self.note("an answer was cut short or gave no usage, so its cost is estimated")
            self._tell_shim(spend=self._settled)
            self.discard(call)

    def settle_all(self) -> None:
        with self._lock:
            self._is_closed = True
            for call in list(self._open):
                self.settle(call)

    def save(self) -> None:
        """Keep the open calls' estimates on disk, in case of a crash."""
        with self._lock:
            if self._open:
                save_spend(self._shim_folder, self._total_with(self._open))

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self.save()

    def wait_until_idle(self, seconds: float) -> bool:
        with self._lock:
            return self._lock.wait_for(lambda: not self._open, seconds)

    def note(self, text: str) -> None:
        """Write a line in the run's log, once."""
        text = text[:MAX_NOTE_LENGTH]
        with self._lock:
            if text not in self._notes and len(self._notes) < MAX_NOTES:
                self._notes.add(text)
                self._tell_shim(note=text)

    def _total_with(self, calls: Iterable[Call]) -> Spend:
        total = self._settled
        for call in calls:
            for use in call.uses():
                total = self._add(total, use)
        return total

    def _add(self, spend: Spend, use: Use) -> Spend:
        model = use.model if _MODEL_NAME.fullmatch(use.model) else "unnamed"
        if (cost := self._prices.known_cost(use)) is None:
            cost = self._prices.highest_cost(use)
            modes = "".join(f" with {name} {value}" for name, value in use.modes.items())
            self.note(
                f"no price is known for {model}{modes}, so it is charged at "
                f"{use.provider.name}'s highest; set one in [daemon] model_prices"
            )
        count = use.usage.reported_value
        return {
            "cost_usd": round(spend["cost_usd"] + cost, 9),
            "input_tokens": spend.get("input_tokens", 0) + int(count("input_tokens")),
            "output_tokens": spend.get("output_tokens", 0) + int(count("output_tokens")),
            "models": list(dict.fromkeys([*spend.get("models", []), model]))[:MAX_MODELS],
        }

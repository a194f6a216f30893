"""What a model's tokens cost, from `model_prices` or else from genai-prices."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from typing import NamedTuple

from genai_prices.types import ModelInfo, ModelPrice, Provider, TieredPrices, Usage

_PRICED_UNITS = (
    *("input_mtok", "output_mtok", "web_searches_kcount"),
    *("cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok"),
)


class Use(NamedTuple):
    provider: Provider
    model: str
    modes: Mapping[str, str]
    usage: Usage
    is_estimate: bool


class Prices:
    def __init__(self, overrides: Mapping[str, Mapping[str, float]]) -> None:
        self._overrides = {
            model: ModelPrice(**{f"{unit}_mtok": Decimal(str(usd)) for unit, usd in price.items()})
            for model, price in overrides.items()
        }
        self._highest: dict[str, ModelPrice] = {}

    def known_cost(self, use: Use) -> float | None:
        price = self._overrides.get(use.model) or _listed_price(use)
        return _cost(price, use.usage) if price else None

    def highest_cost(self, use: Use) -> float:
        if use.provider.id not in self._highest:
            self._highest[use.provider.id] = _highest_price(use.provider)
        return _cost(self._highest[use.provider.id], use.usage)


def _cost(price: ModelPrice, usage: Usage) -> float:
    try:
        return float(price.calc_price(usage)["total_price"])
    except ValueError:  # its details contradict its totals, as a gateway's may
        totals = {name: usage.reported_value(name) for name in ("input_tokens", "output_tokens")}
        return float(price.calc_price(Usage(**totals))["total_price"])


def _listed_price(use: Use) -> ModelPrice | None:
    # A gateway may put the provider's name in front.
    if not (model := use.provider.find_model(use.model.rpartition("/")[2])):
        return None
    # The library would price a mode that it does not know as the ordinary one.
    known = {mode for variant in model.price_variants or () for mode in variant.when.items()}
    if not known.issuperset(use.modes.items()):
        return None
    price = model.get_prices(datetime.now(UTC), use.modes)
    return price if price.input_mtok is not None else None


def _highest_price(provider: Provider) -> ModelPrice:
    """For each kind of token, the most that any of the provider's models costs in any mode."""
    prices = [price for model in provider.models for price in _prices_in_each_mode(model)]
    highest = {}
    for unit in _PRICED_UNITS:
        if amounts := [amount for price in prices for amount in _tiers(getattr(price, unit))]:
            highest[unit] = max(amounts)
    return ModelPrice(**highest)


def _prices_in_each_mode(model: ModelInfo) -> Iterator[ModelPrice]:
    for modes in ({}, *(variant.when for variant in model.price_variants or ())):
        yield model.get_prices(datetime.now(UTC), modes)


def _tiers(price: Decimal | TieredPrices | None) -> list[Decimal]:
    if isinstance(price, TieredPrices):
        return [price.base, *(tier.price for tier in price.tiers)]
    return [price] if price else []

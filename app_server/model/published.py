"""Windows and prices from the `genai-prices` package, for what a provider does not say itself.

Importing the package takes a large part of a second, so nothing asks before a model has answered,
and `look_up` runs in a thread. Its data comes with it: nothing is fetched.
"""

from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from app_server.config.providers import Price
from app_server.model.events import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider


class Published(NamedTuple):
    window: int | None = None
    # Set if it is known who charges. A gateway's prices need not be its models' makers'.
    sold: "tuple[Provider, ModelInfo] | None" = None

    def cost(self, usage: Usage, service_tier: str | None) -> float | None:
        if self.sold is None:
            return None
        import genai_prices

        seller, model = self.sold
        with suppress(ValueError):  # The counts contradict each other.
            counts = genai_prices.Usage(
                input_tokens=usage.input,
                cache_read_tokens=usage.cached,
                cache_write_tokens=usage.cache_write,
                output_tokens=usage.output,
            )
            context = {"service_tier": service_tier} if service_tier else None
            # The package gives nought both for what is free and for what it has no price for.
            price = model.calc_price(counts, seller, price_context=context).total_price
            return float(price) or None
        return None


def look_up(model: str, seller: str | None, base_url: str) -> Published:
    """`seller` is the provider's id in the package. Without one, it is known by its address."""
    from genai_prices.data_snapshot import get_snapshot

    find = get_snapshot().find_provider_model
    window, sold = None, None
    with suppress(LookupError):
        sold = find(model, None, seller, None if seller else base_url)
        window = sold[1].context_window
    with suppress(LookupError):  # Gateways put the maker's name in front.
        window = window or find(model.rpartition("/")[2], None, None, None)[1].context_window
    return Published(window, sold)


def cost_at(price: Price, usage: Usage) -> float:
    cached = price.input if price.cached is None else price.cached
    written = price.input if price.cache_write is None else price.cache_write
    fresh = max(0, usage.input - usage.cached - usage.cache_write)
    inputs = fresh * price.input + usage.cached * cached + usage.cache_write * written
    return (inputs + usage.output * price.output) / 1e6

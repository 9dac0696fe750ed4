"""A shopping cart."""

from dataclasses import dataclass, field


@dataclass
class Cart:
    prices: list[float] = field(default_factory=list)
    discount: float = 0

    def add(self, price: float, quantity: int = 1) -> None:
        self.prices += [price] * quantity

    def subtotal(self) -> float:
        return sum(self.prices)

    def is_empty(self) -> bool:
        return not self.prices

    def total(self, tax: float) -> float:
        taxed = self.subtotal() * (1 + tax)
        return taxed - self.discount

    def clear(self) -> None:
        self.prices.clear()
        self.discount = 0

"""Prices are in cents."""


def total(prices: list[int], discount_percent: int = 0) -> int:
    subtotal = sum(prices)
    return subtotal - discount_percent

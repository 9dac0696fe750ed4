import unittest

from cart import Cart


class CartTest(unittest.TestCase):
    def test_discount_comes_before_tax(self):
        cart = Cart(prices=[100], discount=20)
        total = cart.total(tax=0.25)
        assert total == 100, f"the total is {total}, not 100"

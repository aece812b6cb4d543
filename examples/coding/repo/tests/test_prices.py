import unittest

from src.prices import discounted


class Discounts(unittest.TestCase):
    def test_a_tenth_off(self):
        self.assertEqual(discounted(200, 10), 180)

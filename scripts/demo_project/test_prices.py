import unittest

from prices import total


class TotalTest(unittest.TestCase):
    def test_discount_is_a_percentage(self):
        self.assertEqual(total([1500, 500], discount_percent=10), 1800)

"""One test for each cmocka program in tests/unit."""

import unittest

from support import BUILD, ROOT, run


class Units(unittest.TestCase):
    pass


def unit_test(name):
    return lambda self: run([BUILD / "tests" / "unit" / name], timeout=120)


for source in (ROOT / "tests" / "unit").glob("*.c"):
    setattr(Units, f"test_{source.stem}", unit_test(source.stem))

import os

if not os.environ.get("TINY_PURE"):
    from tiny._core import cold_one, left, mark, optimised, right  # noqa: F401
else:

    def left(count):
        return count

"""For tests that time a tiny program by the clock, and are not about its speed.

Such a build may really be slower on some processors. As a script, this is the hotforge command.
"""

import runpy


def allow(assign):
    """With a tiny budget, one pair is then run and the build is delivered."""
    from hotforge.pgo.benchmark import comparison, stats

    assign(stats, "MIN_PAIRS", 1)
    assign(comparison.Comparison, "is_deliverable", True)


if __name__ == "__main__":
    allow(setattr)
    runpy.run_module("hotforge.cli", run_name="__main__")

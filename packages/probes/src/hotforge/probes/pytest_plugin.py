"""`@pytest.mark.requires("mpi", "cpus>=2")`."""

import pytest

from hotforge.core.errors import UsageError
from hotforge.probes import requirements

_KNOWN = pytest.StashKey[dict[str, list[str]]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    purpose = "fail, rather than skip, tests whose `requires` marker is not met"
    parser.addoption("--strict-requires", action="store_true", help=purpose)
    parser.addini("strict_requires", purpose, type="bool", default=False)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "requires(*requirements): skip unless hotforge's probes find them met"
    )
    config.stash[_KNOWN] = {}


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    config, problems = item.config, []
    known = config.stash[_KNOWN]
    for wanted in (str(arg) for mark in item.iter_markers("requires") for arg in mark.args):
        if wanted not in known:
            try:
                known[wanted] = requirements.unmet(wanted)
            except UsageError as error:
                raise pytest.fail.Exception(str(error), pytrace=False) from None
        problems += known[wanted]
    if not problems or item.get_closest_marker("skip"):
        return
    reason = "\n".join(dict.fromkeys(problems))
    strict = config.getoption("--strict-requires") or config.getini("strict_requires")
    if strict or requirements.strict_from_environment():
        pytest.fail(reason, pytrace=False)
    # As a marker, which pytest's own hook reads next, the skip is reported at the test's line.
    item.add_marker(pytest.mark.skip(reason=reason))

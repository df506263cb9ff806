import re
import time
from html.parser import HTMLParser

import pytest

import helpers
from hotforge import pgo
from hotforge.pgo.pipeline import untrained
from hotforge.pgo.profiles import bundle
from hotforge.pgo.reports import rendering
from hotforge.pgo.workloads.time_profile import Share


@pytest.mark.slow
def test_the_html_report_is_whole_by_itself_and_keeps_text_as_text(build, compiler):
    hostile = "<script src=//x>{{ 7 * 7 }}</script>"
    train = f"{helpers.python('tiny.left(5 * 10**7)')} # {hostile}"  # Long enough to be sampled.
    result = build(compiler=compiler, train=train, cflags="-DMARK=2", budget=None)
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(result.report.read_text())
    assert not any(tag == "script" or "src" in given for tag, given in tags)
    assert all(given.get("href", "#").startswith("#") for _, given in tags)
    assert sum(tag == "circle" for tag, _ in tags) == 2 * len(result.comparison.baseline_samples)
    hottest, _, unreached = " ".join(texts).partition("Code that training never reached")
    assert "2.000 to 2.000" in hottest
    hottest = hottest.partition("Hot lines")[0]
    assert ("left_step" in hottest, "right_step" in hottest) == (True, False)
    assert "right_step" in unreached
    assert hostile in unreached


@pytest.mark.slow
@pytest.mark.usefixtures("_any_speed")
def test_without_a_verdict_there_is_no_headline_and_the_method_is_whole(build_program):
    command = "counter left 1000 # https://me:secret@example.org/x"
    source = helpers.program("make")
    helpers.commit_all(source)
    helpers.edit(source / "steps.c", "#define COST 1", "#define COST 2")
    result = build_program(source, train=command, eval=f" {command}", higher_is_better=True)
    assert (result.verdict, result.compared_on) == ("not-significant", "train")
    page, summary = result.report.read_text(), result.summary.read_text()
    assert 'class="figure"' not in page
    assert "**" not in summary
    assert "not trained on" not in page
    for text in (page, summary):
        assert re.search(r"About \d+ s would narrow it", text)
        assert "higher is better" in text
        assert "secret" not in text
        for fact in ("Processor", "Load average", time.strftime("%Y-"), "Minimum", "Peak memory"):
            assert fact in text
        assert all(each.name in text for each in result.checks)
        assert f"{helpers.output('git', 'rev-parse', 'HEAD', cwd=source)}, with uncommitted" in text
        assert helpers.output("sha256sum", "counter/.hotforge-tree", cwd="dist") in text
        assert bundle.read(result.profile).source_digest in text
        assert "-fprofile-use=PROFILE" in text
    assert "- hotforge: `0." in summary


def test_figures_have_no_exponent():
    shown = [rendering.figure(each) for each in (43852.1, 1.23456e-5, 2.0, 999999.0, 0.25)]
    assert shown == ["43,850", "0.00001235", "2", "1,000,000", "0.25"]


def test_untrained_code_is_ranked_by_time_and_inlined_code_is_not_blamed():
    shares = [
        Share(name, "own", share, file)
        for name, share, file in [
            ("trained", 0.4, "a"), ("inlined", 0.2, "a"), ("first", 0.05, "a"),
            ("_Z4scanv", 0.1, "a"), ("of_another_program", 0.15, "b"),
        ]
    ]  # fmt: skip
    counts = {"trained": 9, "first": 0, "_Z4scanv": 0, "idle": 0}
    found = untrained.ranked(shares, counts, instrumented={*counts, "inlined"})
    assert [each.name for each in found] == ["of_another_program", "scan()", "first"]


@pytest.mark.slow
def test_the_build_and_inspect_count_functions_alike(build_program, compiler):
    """Two static functions have one name."""
    source = helpers.program("make")
    twin = "__attribute__((noinline)) static int left_step(int n) { return n + !n; }\nint main("
    helpers.edit(source / "main.c", "int main(", twin)
    helpers.edit(source / "main.c", "argc == 3", "left_step(argc) == 3")
    result = build_program(source, compiler=compiler, eval="counter right 100000000", budget=1e-9)
    assert [each.name for each in result.untrained] == ["right_step"]
    assert "never ran: right_step" in result.summary.read_text()
    found = pgo.inspect(result.profile)
    assert (found.executed, found.functions) == (result.profiled_functions, result.functions)
    assert found.executed == 4

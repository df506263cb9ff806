"""The short report, for a pull request."""

import re

from hotforge.pgo.plan import Plan
from hotforge.pgo.reports import facts
from hotforge.pgo.result import BuildResult


def render(title: str, plan: Plan, result: BuildResult) -> str:
    lines = [f"# {_code(title)}", "", f"**{result.comparison or 'Not compared.'}**", ""]
    if result.verdict == "slower":
        lines += ["The build was not delivered.", ""]
    table = [facts.BUILD_COLUMNS, ["---"] * len(facts.BUILD_COLUMNS), *facts.builds(result)]
    lines += [*(f"| {' | '.join(row)} |" for row in table), ""]
    lines += [f"- {name}: {_code(text)}" for name, text in facts.method(plan, result)]
    lines.append(f"- Functions with a profile: {facts.coverage(result)}")
    if result.candidates:
        failed = sum(each.status == "failed" for each in result.candidates)
        lines.append(f"- Chosen from {len(result.candidates)} candidates, of which {failed} failed")
    return "\n".join(lines) + "\n"


def _code(text: str) -> str:
    """A code span, so that the user's text is never read as Markdown or HTML."""
    fence = "`" * (1 + max(map(len, re.findall(r"`+", text)), default=0))
    pad = " " if "`" in text else ""
    return f"{fence}{pad}{' '.join(text.splitlines())}{pad}{fence}"

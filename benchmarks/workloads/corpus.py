"""Input files for the programs. Each phase has its own words, shapes and seed."""

import random
from pathlib import Path

PHASES = ("train", "select", "held-out")
_SYLLABLES = {
    "train": "ka lo mi ren sta tu ver on é pli",
    "select": "an bro che di fu gal hi jor ß wen",
    "held-out": "ol pe qui ras si tho ub vy ñ zem ex",
}


class Writer:
    def __init__(self, phase: str) -> None:
        self.dice, self.style = random.Random(phase), PHASES.index(phase)
        syllables = _SYLLABLES[phase].split()
        words = ["".join(self.dice.choices(syllables, k=1 + n % 4)) for n in range(3000)]
        words += [word.title() for word in words[:300]] + [str(n * 37) for n in range(200)]
        self.words = self.dice.choices(words, [1 / (5 + n % 400) for n in range(3500)], k=20000)

    def phrase(self, least: int, most: int) -> str:
        return " ".join(self.dice.choices(self.words, k=self.dice.randint(least, most)))

    def line(self) -> str:
        return f"{self.dice.uniform(0, 99):.{self.style}f} {self.phrase(3, 10 + 4 * self.style)}\n"

    def markdown(self) -> str:
        spans = ["{}", "{}", "*{}*", "**{}**", "`{}`", "[{0}](/docs/page)", "{} &amp;", "{}\n"]
        weights = [self.dice.random() + 1 + n * self.style % 3 for n in range(len(spans))]
        text = " ".join(s.format(self.phrase(1, 6)) for s in self.dice.choices(spans, weights, k=6))
        blocks = ["{}", "## {}", "- {0}\n- {0}", "> {}", "```c\n{}\n```", "1. {0}\n   - {0}"]
        mix = [[6, 1, 2, 1, 1, 1], [3, 2, 4, 1, 2, 1], [8, 1, 1, 3, 1, 2]][self.style]
        return self.dice.choices(blocks, mix)[0].format(text.strip()) + "\n\n"

    def turtle(self) -> str:
        def value() -> str:
            number = self.dice.randrange(10**5)
            kinds = [f'"{self.phrase(1, 9)}"@en', f"ex:n{number}", f"{number}", f"<urn:x:{number}>"]
            kinds += [f'[ ex:part "{self.phrase(1, 2)}" ]', f"{number / 8}"]
            mix = [[3, 3, 1, 1, 1, 1], [1, 4, 2, 3, 1, 1], [4, 2, 1, 1, 2, 2]][self.style]
            return self.dice.choices(kinds, mix)[0]

        facts = (f"ex:p{self.dice.randrange(40)} {value()}" for _ in range(2 + self.style))
        return f"ex:s{self.dice.randrange(10**6)} " + " ;\n  ".join(facts) + " .\n"


def write(folder: Path) -> None:
    for phase in PHASES:
        writer = Writer(phase)
        for suffix, piece, size, head in (
            ("txt", writer.line, 4_000_000, ""),
            ("small", writer.line, 1_200_000, ""),
            ("md", writer.markdown, 5_000_000, ""),
            ("ttl", writer.turtle, 7_000_000, "@prefix ex: <urn:example:> .\n"),
        ):
            with (folder / f"{phase}.{suffix}").open("w", encoding="utf-8") as stream:
                written = stream.write(head)
                while written < size:
                    written += stream.write(piece())

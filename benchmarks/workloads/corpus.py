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

    def html(self) -> str:
        spans = ["{}", "<em>{}</em>", '<a href="/docs">{}</a>', "<code>{}</code>", "{} &amp;"]
        text = " ".join(s.format(self.phrase(1, 6)) for s in self.dice.choices(spans, k=4))
        blocks = ["<p>{}</p>", "<h2>{}</h2>", "<ul><li>{0}</li><li>{0}</li></ul>"]
        blocks += ['<div class="note"><p>{}</p></div>', "<table><tr><td>{}</td></tr></table>"]
        mix = [[6, 1, 2, 1, 1], [3, 2, 4, 1, 2], [8, 1, 1, 3, 2]][self.style]
        return self.dice.choices(blocks, mix)[0].format(text) + "\n"

    def xml(self) -> str:
        tags = self.dice.sample(["name", "note", "price", "place", "tag", "day"], 3 + self.style)
        inner = "".join(f"<{tag}>{self.phrase(1, 5)}</{tag}>" for tag in tags)
        return f'<item id="{self.dice.getrandbits(24)}" kind="{self.phrase(1, 1)}">{inner}</item>\n'

    def assembly(self) -> str:
        first, second = self.dice.sample(["rax", "rbx", "rcx", "rdx", "rsi", "r8", "r12"], 2)
        number, label = self.dice.randrange(4000), f"f{self.dice.getrandbits(60):x}"
        steps = [f"mov {first}, [{second}+{number}]", f"add {first}, {second}", f"push {first}"]
        steps += [f"lea {first}, [{second}*4+{number}]", f"cmp {first}, {number}", f"jne {label}"]
        steps += [f"addps xmm{number % 16}, [{second}]", f"imul {first}, {second}, {number}"]
        body = self.dice.choices(steps, [1 + n * self.style % 3 for n in range(8)], k=12)
        return "\n  ".join([f"{label}:", *body, "ret\n"])

    def c_function(self) -> str:
        def term() -> str:
            leaves = ["a", "b", "p[i]", "s->size", str(self.dice.randrange(1, 999)), "MAX(a, i)"]
            first, second = self.dice.sample(leaves, 2)
            return f"({first} {self.dice.choice('+-*&^<')} {second})"

        shapes = ["a += {} * {};", "if ({}) b = {};", "for (i = 0; i < {}; i++) p[i] = {};"]
        shapes += ["switch ({}) {{ case 1: return {}; default: a--; }}", "s->size = {} ? {} : 0;"]
        mix = [[4, 3, 1, 1, 1], [2, 2, 3, 1, 2], [1, 4, 2, 2, 2]][self.style]
        body = "\n    ".join(s.format(term(), term()) for s in self.dice.choices(shapes, mix, k=9))
        head = f"int f{self.dice.getrandbits(60):x}(int a, long b, int *p, struct item *s)"
        return (
            f"/* {self.phrase(2, 8)} */\n{head} {{\n    int i = 0;\n    {body}\n    return a;\n}}\n"
        )

    def build_edge(self) -> str:
        stem = f"{self.phrase(2, 3).replace(' ', '/')}{self.dice.getrandbits(40):x}"
        headers = " ".join(f"include/{each}.h" for each in self.phrase(2, 6 + self.style).split())
        return f"build {stem}.o: cc src/{stem}.c | {headers}\n  flags = -D{self.phrase(1, 1)}\n"

    def token(self) -> str:
        first, second = (f"{self.dice.getrandbits(20 + 4 * self.style):x}" for _ in range(2))
        shapes = ['"{0}{1}"', "{0}[g-z]+{1}", "({0}|{1})[0-9]*", "{0}_[A-Z]?{1}"]
        return f"{self.dice.choice(shapes).format(first, second)} return {len(first)};\n"

    def formula(self, variables: int) -> str:
        """Random 3-SAT with too many clauses to be satisfiable, so the search has to finish."""
        clauses = [self.dice.sample(range(1, variables + 1), 3) for _ in range(variables * 9 // 2)]
        lines = (" ".join(str(n * self.dice.choice((1, -1))) for n in each) for each in clauses)
        return f"p cnf {variables} {len(clauses)}\n" + "".join(f"{line} 0\n" for line in lines)


_PAGE = "<!DOCTYPE html><html><head><title>Page</title></head><body>\n"
_C_HEAD = "#define MAX(x, y) ((x) > (y) ? (x) : (y))\nstruct item { char kind; long size; };\n"
_SCHEME = {
    "train": """
(define (fib n) (if (< n 2) n (+ (fib (- n 1)) (fib (- n 2)))))
(define (range n) (if (= n 0) '() (cons n (range (- n 1)))))
(define (sum l) (cond ((null? l) 0) (else (+ (car l) (sum (cdr l))))))
(define cell (cons 1 '()))
(let loop ((i 1)) (if (< i 20000) (begin (set-car! cell (modulo i 500)) (loop (+ i 1)))))
(display (+ (fib 22) (sum (range 300)) (car cell)))
""",
    "select": """
(define (tak x y z)
  (if (not (< y x)) z (tak (tak (- x 1) y z) (tak (- y 1) z x) (tak (- z 1) x y))))
(define (steps n) (cond ((= n 1) 0) ((= 0 (remainder n 2)) (+ 1 (steps (quotient n 2))))
                        (else (+ 1 (steps (+ 1 (* 3 n)))))))
(display (+ (tak 19 12 6)
            (let loop ((i 1) (s 0)) (if (> i 600) s (loop (+ i 1) (+ s (steps i)))))))
""",
    "held-out": """
(define (safe? row gap placed)
  (or (null? placed)
      (and (not (= (car placed) row)) (not (= (car placed) (+ row gap)))
           (not (= (car placed) (- row gap))) (safe? row (+ gap 1) (cdr placed)))))
(define (queens n left placed)
  (if (= left 0) 1
      (let try ((row 1) (found 0))
        (if (> row n) found
            (try (+ row 1) (if (safe? row 1 placed)
                               (+ found (queens n (- left 1) (cons row placed))) found))))))
(display (+ (queens 8 8 '()) (queens 8 7 '())))
""",
}
_SUMS = {
    "train": "scale=700\n4*a(1)\ne(2)\nx=1\nfor(i=1;i<1500;i++) x*=i\nx\n",
    "select": "scale=500\nl(3)\ns(1)\nx=0\nfor(i=1;i<1500;i++) x+=1/i\nx\n",
    "held-out": "scale=650\nc(2)\nsqrt(7)\nl(2)\na=0;b=1\nfor(i=0;i<9000;i++){t=a+b;a=b;b=t}\nb\n",
}


def write(folder: Path) -> None:
    for phase in PHASES:
        writer = Writer(phase)
        for suffix, piece, size, head, tail in (
            ("txt", writer.line, 4_000_000, "", ""),
            ("small", writer.line, 1_200_000, "", ""),
            ("md", writer.markdown, 5_000_000, "", ""),
            ("ttl", writer.turtle, 7_000_000, "@prefix ex: <urn:example:> .\n", ""),
            ("html", writer.html, 2_500_000, _PAGE, "</body></html>\n"),
            ("xml", writer.xml, 7_000_000, "<items>\n", "</items>\n"),
            ("l", writer.token, 36_000, "%%\n", ""),
            ("asm", writer.assembly, 700_000, "bits 64\n", ""),
            ("ninja", writer.build_edge, 4_000_000, "rule cc\n  command = cc $flags $in\n", ""),
        ):
            with (folder / f"{phase}.{suffix}").open("w", encoding="utf-8") as stream:
                written = stream.write(head)
                while written < size:
                    written += stream.write(piece())
                stream.write(tail)
        text = (folder / f"{phase}.small").read_text(encoding="utf-8")
        (folder / f"{phase}.latin1").write_text(text, encoding="latin-1")
        (folder / f"{phase}.cnf").write_text(writer.formula(200))
        functions = "".join(writer.c_function() for _ in range(16_000))
        (folder / f"{phase}.unit.c").write_text(_C_HEAD + functions, encoding="utf-8")
        keys = {writer.phrase(2, 2).replace(" ", "_") for _ in range(2500)}
        (folder / f"{phase}.keys").write_text("\n".join(sorted(keys)) + "\n", encoding="utf-8")
        (folder / f"{phase}.scm").write_text(_SCHEME[phase])
        (folder / f"{phase}.bc").write_text(f"{_SUMS[phase]}quit\n")

"""Work for the wheels: `packages.py MODULE PHASE`. Prints a checksum, and the work's CPU time."""

import importlib
import math
import pickle
import sys
import time
import zlib
from collections import Counter
from collections.abc import Callable
from typing import Any

from corpus import PHASES, Writer  # type: ignore[import-not-found]

Work = Callable[[], object]
PATTERNS = {
    "train": [
        r"\b[a-z]+u\b",
        r"(\w+) (\d+)",
        r"(?i)REN\w*?on",
        r"\p{Lu}\w+|\d{3,}",
        r"(ka|lo)+.*mi",
    ],
    "select": [r"\d+\.\d", r"(\w+)\s+\1\b", r"(?i)gal.+?WEN", r"[^\W\d]{8,}"],
    "held-out": [
        r"^\d+(?:\.\d\d)?",
        r"\b(?:qui|tho)\w+",
        r"(?<=\s)\p{Lu}\p{Ll}+",
        r"(\w+)ex (\w+)",
    ],
}


def records(writer: Writer) -> object:
    dice, phrase = writer.dice, writer.phrase
    shapes: list[Callable[[], object]] = [
        lambda: {
            "id": dice.getrandbits(20),
            "text": phrase(2, 9),
            "at": [dice.random(), None, True],
        },
        lambda: [
            phrase(1, 1),
            dice.randint(-300, 300),
            {"tags": phrase(2, 5).split(), "ok": False},
        ],
        lambda: {"user": {"name": phrase(2, 2), "key": dice.getrandbits(40)}, "w": [1.5, 2, 300]},
    ]
    return [shapes[writer.style]() for _ in range(500)]


def round_trips(module: Any, writer: Writer) -> Work:
    data, count = records(writer), 250 if module.__name__ == "orjson" else 150
    if module.loads(module.dumps(data)) != data:
        sys.exit("the data did not survive a round trip")
    return lambda: sum(len(module.loads(module.dumps(data))) for _ in range(count))


def searches(module: Any, writer: Writer) -> Work:
    lines = [writer.line() for _ in range(5000)]
    patterns = [module.compile(each) for each in PATTERNS[PHASES[writer.style]]]
    return lambda: [len(pattern.findall(line)) for pattern in patterns for line in lines]


def triangles(module: Any, writer: Writer) -> Work:
    numpy, dice = importlib.import_module("numpy"), writer.dice

    def ring(corners: int, radius: float) -> list[tuple[float, float]]:
        steps = ((2 * math.pi * n / corners, radius * dice.uniform(0.6, 1)) for n in range(corners))
        return [(r * math.cos(angle), r * math.sin(angle)) for angle, r in steps]

    shapes = []
    for corners in ([40, 300, 1500], [70, 900], [25, 150, 600, 2000])[writer.style] * 12:
        points = numpy.array(ring(corners, 100) + ring(corners // 5, 30))
        shapes.append((points, numpy.array([corners, len(points)], "uint32")))
    return lambda: [module.triangulate_float64(*shape) for shape in shapes * 6]


def fronts(module: Any, writer: Writer) -> Work:
    numpy = importlib.import_module("numpy")
    grids = ([(300, 300), (35, 35, 35)], [(200, 600)], [(250, 250), (30, 40, 45)])[writer.style]
    fields = []
    for shape in grids:
        axes = numpy.meshgrid(*(numpy.linspace(-1, 1, n) for n in shape))
        level = sum((axis - writer.dice.random() / 3) ** 2 for axis in axes) - 0.2
        fields.append((level, 1.5 + numpy.sin(axes[0] * (3 + writer.style))))
    return lambda: [(module.distance(f), module.travel_time(f, speed)) for f, speed in fields]


def layouts(module: Any, writer: Writer) -> Work:
    """Boxes in a row, whose end is dragged."""

    def solved(widths: list[int]) -> float:
        solver, edges = module.Solver(), [module.Variable() for _ in range(len(widths) + 1)]
        solver.addConstraint(edges[0] == 0)
        for left, right, width in zip(edges, edges[1:], widths, strict=False):
            solver.addConstraint(right >= left + width / 2)
            solver.addConstraint((right - left == width) | ("weak" if width % 3 else "medium"))
        solver.addEditVariable(edges[-1], "strong")
        for step in range(20):
            solver.suggestValue(edges[-1], sum(widths) * (0.6 + step % 7 / 10))
            solver.updateVariables()
        return float(edges[1].value())

    sizes = ([20, 60], [45, 30], [12, 35, 70])[writer.style] * 40
    rows = [[writer.dice.randint(5, 90) for _ in range(size)] for size in sizes]
    return lambda: [solved(each) for each in rows]


def outlines(module: Any, writer: Writer) -> Work:
    def clipped(one: object, other: object, kind: int) -> object:
        clipper = module.Pyclipper()
        clipper.AddPath(one, module.PT_SUBJECT)
        clipper.AddPath(other, module.PT_CLIP)
        return clipper.Execute(kind)

    sizes = ([12, 60], [35], [8, 25, 70])[writer.style] * 60
    points = [
        [(writer.dice.randrange(999), writer.dice.randrange(999)) for _ in range(n)] for n in sizes
    ]
    return lambda: [clipped(one, points[n - 1], n % 4) for n, one in enumerate(points)]


def codes(module: Any, writer: Writer) -> Work:
    text, util = (
        "".join(writer.line() for _ in range(4000)),
        importlib.import_module("bitarray.util"),
    )
    code = util.huffman_code(Counter(text))

    def once(step: int) -> object:
        (bits := module.bitarray()).encode(code, text)
        found = len(list(bits.search(code["e"] + code[" "])))
        return found, len(list(bits.decode(code))), bits[::step].count(), (bits ^ bits >> 3).count()

    return lambda: [once(step + writer.style) for step in range(2, 7)]


if __name__ == "__main__":
    name, phase = sys.argv[1:]
    kinds = {"regex": searches, "mapbox_earcut": triangles, "skfmm": fronts}
    kinds |= {"kiwisolver": layouts, "pyclipper": outlines, "bitarray": codes}
    work = kinds.get(name, round_trips)(importlib.import_module(name), Writer(phase))
    started = time.process_time()
    result, seconds = work(), time.process_time() - started
    print(f"{zlib.crc32(pickle.dumps(result)):x}\n{seconds:.6f}")

"""What the tasks use beyond the public API. It may change in any release."""

from hotforge.pgo.benchmark.comparison import advice as advice
from hotforge.pgo.llvm import checkouts as checkouts
from hotforge.pgo.llvm import chromeos as chromeos
from hotforge.pgo.llvm import optimisation as optimisation
from hotforge.pgo.pipeline import project as project
from hotforge.pgo.pipeline import starter as starter

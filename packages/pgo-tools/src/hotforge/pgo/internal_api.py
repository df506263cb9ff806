"""What the tasks use beyond the public API. It may change in any release."""

from hotforge.pgo.applications import application as application
from hotforge.pgo.benchmark.comparison import advice as advice
from hotforge.pgo.benchmark.comparison import medians as medians
from hotforge.pgo.benchmark.comparison import shortfall as shortfall
from hotforge.pgo.benchmark.comparison import withheld as withheld
from hotforge.pgo.benchmark.comparison import worsened as worsened
from hotforge.pgo.ci_jobs import jobs as jobs
from hotforge.pgo.edits import judging as judging
from hotforge.pgo.exporting import exporting as exporting
from hotforge.pgo.llvm import checkouts as checkouts
from hotforge.pgo.llvm import chromeos as chromeos
from hotforge.pgo.llvm import optimisation as optimisation
from hotforge.pgo.pipeline import instrumenting as instrumenting
from hotforge.pgo.pipeline import project as project
from hotforge.pgo.reports.rendering import about_untrained as about_untrained
from hotforge.pgo.reports.rendering import next_step as next_step
from hotforge.pgo.reports.result import UNVERIFIED as UNVERIFIED
from hotforge.pgo.reports.result import Remedy as Remedy
from hotforge.pgo.starting import starter as starter
from hotforge.pgo.workloads.time_profile import by_part as by_part

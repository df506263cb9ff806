"""Imports the modules named as arguments and does nothing with them."""

import contextlib
import importlib
import sys

for name in sys.argv[1:]:
    with contextlib.suppress(Exception, SystemExit):
        importlib.import_module(name)

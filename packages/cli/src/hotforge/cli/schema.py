"""Every section of the settings file, gathered from the packages that own them."""

from hotforge.core.settings import Schema
from hotforge.npu_build.settings import SCHEMA as NPU
from hotforge.pgo.settings import SCHEMA as PGO

SETTINGS: Schema = {**PGO, **NPU}

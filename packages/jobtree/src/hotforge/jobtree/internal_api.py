"""What hotforge's other packages use beyond the public API. It may change in any release."""

from hotforge.jobtree import folder as folder
from hotforge.jobtree import jobqueue as jobqueue
from hotforge.jobtree import killing as killing
from hotforge.jobtree import reports as reports
from hotforge.jobtree.engines import Engine as Engine
from hotforge.jobtree.folder import describe as describe

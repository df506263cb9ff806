import pytest

import helpers
from hotforge.core import HotforgeError
from hotforge.pgo.workloads.outputs import MAX_KEPT_BYTES


@pytest.mark.slow
@pytest.mark.requires("gcc")
def test_a_metric_on_stdout_does_not_excuse_a_large_training_output(build_program):
    train = f"counter left 1000; counter; head -c {MAX_KEPT_BYTES + 1} /dev/zero"
    with pytest.raises(HotforgeError, match="only its checksum was compared"):
        build_program(helpers.program("make"), train=train, cflags="-DCOST=0.5")

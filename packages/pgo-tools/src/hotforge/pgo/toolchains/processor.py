"""What this machine's processor means for the choice of flags."""

import re
from pathlib import Path

_WITH_JUMP_ERRATUM = {0x4E, 0x55, 0x5E, 0x8E, 0x9E, 0xA5, 0xA6}
"""Intel's models of family 6 from Skylake to Comet Lake, with Cascade Lake."""


def has_jump_erratum() -> bool:
    """Whether a jump that touches a 32-byte boundary falls out of the cache of decoded code.

    Intel calls this the jump conditional code erratum. Unless such jumps are padded, a hot loop's
    speed depends on where it happens to lie, and a profile can make it slower.
    """
    first = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    facts = dict(re.findall(r"^(vendor_id|cpu family|model)\s*: (\w+)$", first, re.MULTILINE))
    is_intel = (facts.get("vendor_id"), facts.get("cpu family")) == ("GenuineIntel", "6")
    return is_intel and int(facts["model"]) in _WITH_JUMP_ERRATUM

"""The command `hotforge`, but with none of its care for untrained code under gcc."""

from hotforge.cli.program import main
from hotforge.pgo.profiles import gcno
from hotforge.pgo.toolchains.gcc import Gcc

if __name__ == "__main__":
    Gcc.untrained_flags = ()  # type: ignore[assignment]
    gcno.for_gcc = lambda profile: dict(profile)
    main()

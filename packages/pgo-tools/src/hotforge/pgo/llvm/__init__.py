"""LLVM's checkouts, revision numbers and compiler profiles."""

from hotforge.pgo.llvm.checkouts import checkout
from hotforge.pgo.llvm.revisions import commit_of, revision_of

__all__ = ["checkout", "commit_of", "revision_of"]

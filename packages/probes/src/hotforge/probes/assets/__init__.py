"""Files that probes hand to other programs."""

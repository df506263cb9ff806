"""Remedies for time that a profile cannot reach. Each needs only a new link."""

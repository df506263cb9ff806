"""Python interpreters and virtual environments."""

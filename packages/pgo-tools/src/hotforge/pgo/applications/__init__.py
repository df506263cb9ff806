"""A whole Python application: `application.optimise` is the main flow of `pgo.app`."""

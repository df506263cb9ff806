"""From settings to a verified result. `run.optimise` is the main flow."""

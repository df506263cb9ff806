"""`pgo.try`: judges an edit against the last run. `judging.judge` is the main flow."""

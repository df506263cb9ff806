"""The user's commands: training, evaluation and the check."""

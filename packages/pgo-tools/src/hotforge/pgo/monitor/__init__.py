"""Runs commands under observation, to learn what they read and write."""

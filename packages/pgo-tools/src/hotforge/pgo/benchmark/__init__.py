"""Measuring: metrics, paired comparisons, their statistics, and races."""

"""Code that runs in the Python that is built for, which may be older than hotforge's own.

These modules work on Python 3.7, and import nothing from hotforge.
"""

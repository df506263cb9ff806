"""From samples to the lines of source that take the time, and to what could be tried there."""

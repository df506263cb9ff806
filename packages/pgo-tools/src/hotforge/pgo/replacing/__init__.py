"""Makes a candidate from the plain build, by replacing the objects of its hot sources."""

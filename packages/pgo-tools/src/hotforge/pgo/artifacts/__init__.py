"""What a build gives: a wheel or an install tree, and the binaries in it."""

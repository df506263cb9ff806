"""The probes. Each is a function from a `Host` to a `Result`, named in `registry`."""

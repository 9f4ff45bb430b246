"""Running and checking: the lockstep check, its back ends, and `verify`."""

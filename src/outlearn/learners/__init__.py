"""Learning algorithms as pure functions: no environment, clock, logger or file."""

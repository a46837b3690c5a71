"""Performance, importance, tests and rules, from arrays and the engine."""

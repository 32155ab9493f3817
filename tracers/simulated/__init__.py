"""A simulated Mac under m1n1, so that the hook runs with no hardware. `ane.target.simulate` starts it."""

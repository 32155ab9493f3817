"""Windows over the screen."""

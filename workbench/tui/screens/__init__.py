"""Full screens: the file picker and the workspace."""

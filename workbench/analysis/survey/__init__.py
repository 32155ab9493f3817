"""The first look at an unknown device: its registers, their likely roles, its arrays and its queues."""

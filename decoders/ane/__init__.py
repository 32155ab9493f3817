"""The Neural Engine's programs: framing, containers and tasks."""

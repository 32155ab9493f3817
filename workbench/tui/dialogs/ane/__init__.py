"""Dialogs for the Neural Engine's programs."""

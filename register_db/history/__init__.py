"""Revisions, and the state of a folder at each."""

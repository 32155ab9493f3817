"""Describing, searching and comparing what a database holds."""

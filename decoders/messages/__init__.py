"""Queues' messages and their structures."""

"""Changing a program: its tasks' words, then the stream around them, then the container around that."""

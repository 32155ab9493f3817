"""Bits that have no name: finding them, ranking them, and measuring how many are left."""

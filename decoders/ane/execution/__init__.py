"""Computing a program in NumPy from its decoded fields. It checks our reading, and is no emulator."""

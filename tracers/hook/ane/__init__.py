"""Following the Neural Engine's two ways of submitting work."""

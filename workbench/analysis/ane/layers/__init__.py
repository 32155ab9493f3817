"""From task descriptors back to the layers of the model."""

"""What the views show, with no drawing in it."""

"""The lists, panes and bars that views are made of."""

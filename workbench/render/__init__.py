"""Words for people: listings, reports and Jupyter's displays."""

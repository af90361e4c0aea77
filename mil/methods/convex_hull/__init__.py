"""Methods that represent a positive bag by one point in its convex hull."""

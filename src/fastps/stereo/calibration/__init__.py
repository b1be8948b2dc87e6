"""Light directions from photographs of a mirror ball, with NumPy and SciPy alone."""

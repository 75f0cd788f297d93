"""The three kinds, their labels, limits and conditions. Pure."""

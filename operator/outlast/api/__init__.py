"""outlast's kinds, their labels, limits and conditions. Pure."""

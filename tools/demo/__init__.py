"""`make demo`: the main promises, shown on a throwaway cluster."""

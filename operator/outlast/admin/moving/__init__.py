"""Moving what runs into outlast, and back to Helm, with no restart."""

"""What is added to rendered objects so that they keep running."""

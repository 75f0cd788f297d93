"""Reading Helm charts, and making templates of them."""

"""Who may have an existing object adopted: the admission policies, the leave that they give, and its reach."""

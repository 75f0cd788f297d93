"""The operator's real image, built with Docker or with no registry at all."""

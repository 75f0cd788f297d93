"""Rendering a Helm chart: what to ask of `helm`, and what to make of its answers. sandbox/ runs the program."""

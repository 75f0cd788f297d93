"""Reading and shaping YAML and the Kubernetes objects in it."""

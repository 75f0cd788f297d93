"""The small process that drops outlast's finalizers once the operator is gone."""

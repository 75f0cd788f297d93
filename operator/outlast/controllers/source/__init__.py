"""The controller of TemplateSources."""

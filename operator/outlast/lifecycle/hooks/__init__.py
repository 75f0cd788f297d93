"""Running a chart's hooks."""

"""When a chart's hooks run, and which step of a run comes next."""

"""What it takes for an update of an object to end where creating it afresh would."""

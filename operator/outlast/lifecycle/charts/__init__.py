"""What a chart needs from the cluster and the record to be rendered."""

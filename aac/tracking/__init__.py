"""The MLflow mirror of the run folders."""

"""Settings: what can change a result (`Experiment`) and what cannot (`Runtime`)."""

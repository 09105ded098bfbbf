"""Keys, run folders, atomic writes, leases, source fingerprints, downloads and hub models."""

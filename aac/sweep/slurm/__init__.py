"""What `cluster/slurm.sbatch` runs."""

#!/usr/bin/env bash
# cluster/slurm.sbatch on a real SLURM of two nodes. Run it as root with the project's environment
# active; flags go to pytest. All of it lives in namespaces that have no route out and end with it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

for program in slurmctld slurmd sbatch munged ip; do
    if ! command -v "$program" >/dev/null; then
        echo "error: $program is missing. Run: apt-get install slurmctld slurmd slurm-client munge iproute2" >&2
        exit 2
    fi
done

# The shell stays as process 1, to reap orphans.
AAC_OWN_NAMESPACES=1 exec unshare --net --mount --uts --pid --fork --kill-child --mount-proc \
    bash -c '"$@"; exit $?' -- python -m pytest tests/slurm/check_sbatch.py "$@"

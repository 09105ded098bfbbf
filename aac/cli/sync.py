"""`aac sync`: bring MLflow up to date with the run folders."""

import argparse
import sys

from aac.config.defaults import choose_root
from aac.store.manifest import load_manifests
from aac.tracking.backend import Backend
from aac.tracking.mirror import mirror


def run(flags: argparse.Namespace) -> int:
    root = choose_root(flags.root)
    for manifest in load_manifests(root, []):
        try:
            mirror(root, manifest)
        except Exception as error:
            trouble = Backend(root).explain(error)
            print(f"error: {trouble}. Check MLFLOW_TRACKING_URI and try again.", file=sys.stderr)
            return 1
        print(f"{manifest.name}: up to date")
    return 0

"""`aac fetch`: put published weights in the user's cache."""

import sys

from aac.config.fields import Spec
from aac.config.published import PANNS, ZENODO
from aac.store.download import DownloadError, download

NAMES = (*PANNS, "panns")


def fetch(name: str) -> int:
    Spec("", "", choices=NAMES).check("NAME", name)
    for encoder in PANNS if name == "panns" else [name]:
        wanted = PANNS[encoder]
        try:
            fetched = download(wanted.url, wanted.path, wanted.md5, _Percent(encoder))
        except (DownloadError, OSError) as error:
            print(
                f"error: {error}. The same command continues from here. Or get the file from "
                f"{ZENODO} and save it as {wanted.path}.",
                file=sys.stderr,
            )
            return 1
        print(f"{encoder}: {'saved as' if fetched else 'already in'} {wanted.path}")
    return 0


class _Percent:
    """Prints a line for each tenth."""

    def __init__(self, name: str) -> None:
        self._name, self._tenths = name, 0

    def __call__(self, received: int, total: int) -> None:
        if total and (tenths := 10 * received // total) > self._tenths:
            self._tenths = tenths
            print(f"{self._name}: {10 * tenths}% of {total / 1e6:.0f} MB")

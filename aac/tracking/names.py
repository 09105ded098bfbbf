"""Names that MLflow accepts, for metrics, parameters and tags that users have named."""

import re

_REFUSED = re.compile(r"[^\w.\- ]")
_SPELLED = {"@": "_at_", "%": "_percent_"}


def accepted(name: str) -> str:
    """`len@5` is `len_at_5`. Any other refused character goes by its code, so names stay apart."""
    return _REFUSED.sub(lambda found: _SPELLED.get(found[0], f"_u{ord(found[0]):04x}_"), name)

"""Give Ray's workers what plug-ins need: their code, and the driver's values of their variables.

A worker may not see the files that the code came from, and has the environment of its node.
"""

import os
from collections.abc import Iterable, Mapping

from ray import cloudpickle

from aac.config.experiment import Experiment, plugins_of
from aac.config.plugins import KINDS
from aac.store.plugin_source import plugin_modules

#: None stands for a variable that is not set.
Variables = Mapping[str, str | None]


def ship_plugins(experiments: Iterable[Experiment]) -> Variables:
    """Their code then travels with any pickle. Returns the variables that they declare."""
    plugins = [own for each in experiments for kind in KINDS for own in plugins_of(each, kind)]
    for module in {module for own in plugins for module in plugin_modules(own.cls)}:
        cloudpickle.register_pickle_by_value(module)
    return {name: os.environ.get(name) for own in plugins for name in own.environment}

"""Send plug-ins to Ray's workers as code, since a worker may not see the files they came from."""

from collections.abc import Iterable

from ray import cloudpickle

from aac.config.experiment import Experiment, plugins_of
from aac.config.plugins import KINDS
from aac.store.plugin_source import plugin_modules


def ship_plugins(experiments: Iterable[Experiment]) -> None:
    classes = {own.cls for each in experiments for kind in KINDS for own in plugins_of(each, kind)}
    for module in {module for cls in classes for module in plugin_modules(cls)}:
        cloudpickle.register_pickle_by_value(module)

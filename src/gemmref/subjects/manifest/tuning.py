"""The configs of a manifest: the combinations of its listed defines that meet its conditions."""

import itertools
from collections.abc import Mapping, Sequence

from gemmref.core.config import Config, ConfigSpace, Parameter, Settings
from gemmref.subjects.manifest.expressions import Expression, Values
from gemmref.subjects.manifest.search import Variable, search


class Axes:
    def __init__(self, axes: Mapping[str, Sequence[int]], fixed: Values, conditions: Sequence[Expression]) -> None:
        self._axes, self._fixed = axes, fixed
        self._conditions = [each for each in conditions if set(each.names) <= {*axes, *fixed}]
        self.space = ConfigSpace(tuple(itertools.starmap(Parameter, axes.items())), self._conflict)

    def _conflict(self, settings: Settings) -> str | None:
        values = {**self._fixed, **settings}
        return next((f"it requires {each.text}" for each in self._conditions if not each.holds(values)), None)

    def every_config(self) -> list[Config]:
        configs = itertools.product(*self._axes.values())
        return [config for config in configs if not self._conflict(self.space.settings(config))]

    def covering_configs(self) -> list[Config]:
        """Few configs, among which every value of every axis appears if any config allows it."""
        if not self._axes:
            return self.every_config()
        configs: list[Config] = []
        unseen = {name: list(values) for name, values in self._axes.items()}
        for name, values in self._axes.items():
            for value in values:
                if value in unseen[name] and (config := self._config_with(name, value, unseen)):
                    configs.append(config)
                    unseen = {x: [v for v in unseen[x] if v != used] for x, used in zip(unseen, config, strict=True)}
        return configs

    def _config_with(self, name: str, value: int, unseen: Mapping[str, list[int]]) -> Config | None:
        def variable(axis: str) -> Variable:
            return Variable(axis, lambda _: dict.fromkeys([*unseen[axis], *self._axes[axis]]))

        others = [variable(axis) for axis in self._axes if axis != name]
        found = search(others, self._conditions, {**self._fixed, name: value})
        return None if found is None else tuple(found[axis] for axis in self._axes)

"""Asks optuna's tree-structured Parzen estimator for a config."""

import math
import random
from collections.abc import Mapping

import optuna

from gemmref.core.config import Config, ConfigSpace

# A suggestion's cost grows with the trials, so it sees the best ones and a sample of the rest.
_BEST, _OTHERS = 24, 56

optuna.logging.set_verbosity(optuna.logging.ERROR)


def suggest(space: ConfigSpace, costs: Mapping[Config, float], rng: random.Random) -> Config:
    """The config may have been tried already, or have a conflict. A failed config's cost is infinite."""
    ranked = sorted(costs, key=costs.__getitem__)
    shown = ranked[:_BEST] + rng.sample(ranked[_BEST:], min(_OTHERS, len(ranked[_BEST:])))
    settings = [space.settings(config) for config in shown]
    # By their rank, since sizes grow geometrically. A shipped config may hold a value that is not searched.
    axes = {p.name: sorted({*p.candidates, *(each[p.name] for each in settings)}) for p in space.parameters}
    ranks: dict[str, optuna.distributions.BaseDistribution] = {
        name: optuna.distributions.IntDistribution(0, len(values) - 1) for name, values in axes.items()
    }
    sampler = optuna.samplers.TPESampler(n_startup_trials=0, seed=rng.getrandbits(32))
    study = optuna.create_study(sampler=sampler)
    study.add_trials(
        optuna.trial.create_trial(
            params={name: axes[name].index(value) for name, value in each.items()},
            distributions=ranks,
            value=math.log(costs[config]),
        )
        for config, each in zip(shown, settings, strict=True)
    )
    return space.config(**{name: axes[name][rank] for name, rank in study.ask(ranks).params.items()})

"""Where a kernel has a problem's values compiled in, each new set of them is a build. This picks few that tell much."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping

from gemmref.core.case import Case
from gemmref.core.problem import round_up
from gemmref.subjects.subject import Subject

_FEW_VALUES = 17  # a define with no more than these must be seen with each
_NEW_VALUE, _NEW_REMAINDER, _NEW_KIND = 1000, 150, 100  # what each is worth, in cases


def within_builds(subject: Subject, layers: Mapping[str, list[Case]], most: int) -> dict[str, list[Case]]:
    """The cases of the builds that show each value of each define, each remainder, each kind of case, and most."""
    cases: dict[Hashable, set[Case]] = defaultdict(set)
    topics: dict[Hashable, dict[Hashable, int]] = defaultdict(dict)
    builds = {
        case: tuple(subject.compiled_in(case.problem, case.config).items()) for x in layers.values() for case in x
    }
    if len(set(builds.values())) <= most:
        return dict(layers)
    tile = subject.tile(next(iter(builds)).config)
    variety = Counter(name for name, _ in {pair for build in builds.values() for pair in build})
    for name, layer in layers.items():
        for case in layer:
            cases[build := builds[case]].add(case)
            topics[build] |= {pair: _NEW_VALUE if variety[pair[0]] <= _FEW_VALUES else 2 for pair in build}
            sizes = zip("mnk", case.problem.shape, tile, strict=False)
            topics[build] |= {(axis, size % round_up(32, step)): _NEW_REMAINDER for axis, size, step in sizes}
            topics[build][name, case.inputs, case.mode, case.leftover] = _NEW_KIND
    kept: set[Case] = set()
    seen: set[Hashable] = set()

    def worth(build: Hashable) -> int:
        return len(cases[build]) + sum(value for topic, value in topics[build].items() if topic not in seen)

    for _ in range(most):
        kept |= cases.pop(best := max(cases, key=worth))
        seen.update(topics[best])
    return {name: [case for case in layer if case in kept] for name, layer in layers.items()}

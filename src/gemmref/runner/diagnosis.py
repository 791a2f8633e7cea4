"""The whole text of a failure: what it needs, a smaller case that shows it, and the command that repeats it."""

from gemmref.core.case import Job, Mode
from gemmref.core.result import Check, Result, Status
from gemmref.runner.commands import how_to_repeat
from gemmref.runner.runner import Runner
from gemmref.runner.shrinking import Shrinker

_NOT_SHRUNK = (Check.BUILD, Check.HANG, Check.TIMING)
# Whether these show depends on where the memory lies, so a simpler case that passes proves nothing.
_BY_PLACEMENT = (Check.CRASH, Check.STRAY_READ)


def explain(runner: Runner, job: Job, result: Result, shrink: bool = True) -> str:
    """With `shrink`, call it before the runner runs anything else."""
    lines, jobs = [f"{result.check} check failed: {job.case.id}", result.message], [job]
    if shrink and result.check not in _NOT_SHRUNK:
        jobs = _what_it_takes(runner, job)
        if jobs == [job]:
            lines += _shrunk(runner, job, with_needs=result.check not in _BY_PLACEMENT)
        elif jobs:
            lines.append("It passes by itself, and fails after the cases before it: something is kept between calls.")
        else:
            lines.append("It passed when it was run again, so it depends on chance or on much earlier calls.")
    return "\n".join([*lines, how_to_repeat(runner.device, runner.settings, jobs or [job])])


def _what_it_takes(runner: Runner, job: Job) -> list[Job]:
    """The fewest recent cases that make it fail again in a new process, itself last; none if it does not."""
    if job.case.mode in (Mode.SANITIZED, Mode.TIMED):  # these began in a process of their own
        return [job]
    recent = list(runner.recent)
    if recent[-1:] != [job] or len(recent) == 1:
        return [job]
    for count in dict.fromkeys((1, 2, len(recent))):
        runner.process.close()
        if [runner.validate(each) for each in recent[-count:]][-1].status is Status.FAILED:
            return recent[-count:]
    return []


def _shrunk(runner: Runner, job: Job, with_needs: bool) -> list[str]:
    shrinker = Shrinker(runner, job)
    shrinker.run()
    lines = [f"It fails only {need}." for need in shrinker.needs if with_needs]
    if shrinker.message and shrinker.case != job.case:
        lines += [f"Smallest failing case found: {shrinker.case.id}", "  " + shrinker.message.partition("\n")[0]]
    return lines

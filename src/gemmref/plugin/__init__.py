"""The suite: its plan, its recording and its verdict, on top of `gemmref.fixtures`.

Importing it changes nothing: only a run that names it as a plugin gets these hooks.

PYTEST_DONT_REWRITE: pytest would warn that this is imported before it could rewrite its asserts.
"""

pytest_plugins = ["gemmref.fixtures", "gemmref.plugin.hooks", "gemmref.plugin.planned"]

"""The pytest front end. Importing it changes nothing: only a run that names it as a plugin gets these hooks."""

pytest_plugins = ["gemmref.plugin.hooks", "gemmref.plugin.fixtures"]

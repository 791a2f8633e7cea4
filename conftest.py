pytest_plugins = ["gemmref.plugin"]

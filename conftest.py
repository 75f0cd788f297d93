pytest_plugins = ["e2e.harness.plugin", "e2e.harness.fixtures"]

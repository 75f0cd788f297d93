pytest_plugins = ["testkit.harness.plugin", "testkit.harness.fixtures"]

from testkit.harness.looking import history, image_of, runs
from testkit.sample import PARAMETERS, app

__all__ = ["PARAMETERS", "app", "history", "image_of", "runs"]

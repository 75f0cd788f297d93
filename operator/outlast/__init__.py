"""outlast. The CRDs and the command line are the product; every Python module here is private and may change."""

__version__ = "0.1.0"
IMAGE_REPOSITORY = "outlast"  # `make dist` writes its own here, in the wheel and the image that it builds

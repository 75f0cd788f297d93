"""From a template and values to hardened, ordered objects. Pure: secrets and time are passed in."""

"""Running cosign, crane and oras against registries on loopback."""

import os
import subprocess
from pathlib import Path
from typing import Literal

from testkit.clusters.tools import tool

Format = Literal["tag", "bundle"]
FORMATS: tuple[Format, ...] = ("tag", "bundle")
_OFFLINE = ("--yes", "--use-signing-config=false", "--tlog-upload=false")


def run(program: str, *arguments: object, cwd: Path | None = None, **variables: str) -> str:
    """Run a pinned program without the user's own Docker credentials, and return its standard output."""
    env = {**os.environ, "COSIGN_PASSWORD": "", "DOCKER_CONFIG": str(Path(__file__).with_name("no-docker-config"))}
    words = [str(word) for word in (tool(program), *arguments)]
    finished = subprocess.run(words, capture_output=True, text=True, env=env | variables, cwd=cwd, timeout=60)
    assert finished.returncode == 0, f"{' '.join(words)}:\n{finished.stderr}"
    return finished.stdout.strip()


class Signer:
    """A cosign key pair: a new one, or one imported from a private key in PEM."""

    def __init__(self, directory: Path, private_key: bytes | None = None) -> None:
        directory.mkdir(parents=True)
        self._key = directory / "cosign.key"
        if private_key:
            (directory / "own.pem").write_bytes(private_key)
            run("cosign", "import-key-pair", "--key", "own.pem", "--output-key-prefix", "cosign", cwd=directory)
        else:
            run("cosign", "generate-key-pair", cwd=directory)
        self.public_key = (directory / "cosign.pub").read_text()
        self.options = (*_OFFLINE, "--key", self._key)  # for any cosign command that signs

    def sign(self, *references: str, format: Format = "bundle") -> None:
        bundle = f"--new-bundle-format={str(format == 'bundle').lower()}"
        run("cosign", "sign", *self.options, bundle, *references)

    def sign_as_referrer(self, reference: str) -> None:
        """The older kind of signature, attached as a referrer in place of a tag."""
        options = ["--new-bundle-format=false", "--registry-referrers-mode=oci-1-1"]
        run("cosign", "sign", *self.options, *options, reference, COSIGN_EXPERIMENTAL="1")

    def attest(self, reference: str) -> None:
        predicate = self._key.with_name("predicate.json")
        predicate.write_text('{"scanned": true}')
        options = ["--predicate", predicate, "--type", "https://example.org/scan/v1", "--new-bundle-format=true"]
        run("cosign", "attest", *self.options, *options, reference)

"""What the pod of a failed Job said as it ended, made safe to show in a status and an Event."""

import base64
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from urllib.parse import quote

from outlast.api.objects import Obj, dig
from outlast.decisions.health.causes import exit_of
from outlast.manifests.pods import containers_of
from outlast.rendering.generated import HIDDEN, disguises, redact_message

_HEAD, _TAIL = 100, 200  # characters shown of a longer message; a log has its error at the end
_READ = 16 * 1024  # the kubelet keeps 4 KiB for a container, so only a forged message is longer
_LINE = 8  # a line of a secret that is shorter than this is too common a text to hide
# Credentials that outlast cannot know, such as those that a program fetched for itself.
_CREDENTIALS = re.compile(
    r"""(?P<before>://[^\s/:@]{0,256}:)[^\s/]+(?=@)
      | (?P<name>(?:password|passwd|pwd|secret|token|api[_-]?key)["']?(?:=|\ ?[:=]\ ?(?=["'])|:\ (?=\S*\d))|\bbearer\ )
        (?:"[^"]*"|'[^']*'|\S+)""",
    re.IGNORECASE | re.VERBOSE,
)


@dataclass(frozen=True)
class LastWords:
    ending: str  # which container of which pod ended, and how
    text: str = field(default="", repr=False)  # its termination message, which may hold secrets


def last_words(pods: Iterable[Obj]) -> LastWords | None:
    """The ending and termination message of the container that failed last among these pods."""
    failures = [
        (ended.get("finishedAt") or "", bool(ended.get("message")), pod["metadata"]["name"], container["name"], ended)
        for pod in pods
        for part in ("initContainerStatuses", "containerStatuses")
        for container in dig(pod, "status", part) or ()
        if (ended := dig(container, "state", "terminated") or dig(container, "lastState", "terminated"))
        if ended.get("exitCode")
    ]
    # A sidecar is killed after the container that failed, and has nothing to say.
    failures = [each for each in failures if each[4]["exitCode"] not in (137, 143) or each[1]] or failures
    if not failures:
        return None
    _, _, pod, container, ended = max(failures, key=lambda each: each[:4])
    return LastWords(f"Pod {pod}: container {container} failed with {exit_of(ended)}", ended.get("message") or "")


def keys_given(pod_specs: Iterable[Obj]) -> dict[str, set[str] | None]:
    """By the name of a Secret, the keys that these pods get from it; None for all.

    Only those are hidden. Hiding any other would tell whoever wrote the message that they had guessed its value.
    """
    given: dict[str, set[str] | None] = {}
    for name, items in (each for spec in pod_specs for each in _secret_sources(spec)):
        if isinstance(name, str):
            known = given.get(name, set())
            given[name] = known | {item["key"] for item in items} if items and known is not None else None
    return given


def _secret_sources(spec: Obj) -> Iterator[tuple[str | None, list[Obj] | None]]:
    for volume in spec.get("volumes") or ():
        yield dig(volume, "secret", "secretName"), dig(volume, "secret", "items")
        for source in dig(volume, "projected", "sources") or ():
            yield dig(source, "secret", "name"), dig(source, "secret", "items")
    for container in containers_of(spec):
        yield from ((dig(source, "secretRef", "name"), None) for source in container.get("envFrom") or ())
        references = (dig(variable, "valueFrom", "secretKeyRef") for variable in container.get("env") or ())
        yield from ((reference.get("name"), [reference]) for reference in references if reference)


def secret_texts(secrets: Iterable[Obj]) -> list[str]:
    """The values of these Secrets, whole and line by line, in the forms in which a program might print them."""
    values = [
        base64.b64decode(value).decode(errors="replace")
        for secret in secrets
        for value in (secret.get("data") or {}).values()
    ]
    lines = (line for value in values if "\n" in value for line in value.splitlines() if len(line.strip()) >= _LINE)
    return disguises([*values, *lines])


def quoted(words: LastWords, sensitive: Iterable[str]) -> str:
    """One line of bounded length. Secrets are hidden before it is cut, or a part of one could remain."""
    if len(words.text) > _READ:
        return words.ending
    forms = (form for secret in sensitive for form in (secret, quote(secret, safe="")))
    text = redact_message(words.text, {form for form in forms if form in words.text})
    text = _CREDENTIALS.sub(lambda found: (found["before"] or found["name"]) + HIDDEN, text)
    text = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    if len(text) > _HEAD + _TAIL:
        text = f"{text[:_HEAD]} ... {text[-_TAIL:]}"
    return f"{words.ending}: {text}" if text else words.ending

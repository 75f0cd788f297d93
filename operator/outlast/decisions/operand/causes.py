"""The causes of new revisions. Each function proposes some, and a pass begins the first that passes the gates."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from outlast.decisions.operand.facts import Observation
from outlast.decisions.operand.proposals import CERTIFICATE, CONFIGURATION, EDIT, UPGRADE, Inputs, Proposal
from outlast.decisions.operand.refreshing import refreshed, restamped
from outlast.decisions.policies.proposing import changed_policy
from outlast.decisions.recall.requests import requested_rollback
from outlast.decisions.recall.withdrawal import withdrawn_version
from outlast.decisions.versions import is_upgrade


def unapproved_version(seen: Observation) -> Iterator[Proposal]:
    """The version that would be chosen if it were approved. It gets no further than that gate."""
    if seen.choice.awaiting and seen.record.current:
        yield Proposal(UPGRADE, seen.choice.awaiting)


def chosen_version(seen: Observation) -> Iterator[Proposal]:
    """What the Operand asks for. If that is an upgrade, which may have to wait, its values for the running version."""
    if seen.choice.release is None or not isinstance(seen.inputs, Inputs):
        return
    chosen = seen.offers[seen.choice.release.version]
    upgrading = is_upgrade(seen.running, chosen.version)
    stand_in = not upgrading and bool(seen.withdrawal and seen.withdrawal.offer)
    yield Proposal(UPGRADE if upgrading else EDIT, chosen.version, chosen, seen.inputs.digest(chosen.digest), stand_in)
    if upgrading and (running := seen.offers.get(seen.running or "")):
        yield Proposal(EDIT, running.version, running, seen.inputs.digest(running.digest), stand_in=True)


def changed_configuration(seen: Observation) -> Iterator[Proposal]:
    """New checksums for the pods whose watched Secrets or ConfigMaps have changed."""
    current = seen.record.current
    if current and seen.config and (revision := refreshed(seen, current, seen.config)).watched != current.watched:
        yield Proposal(CONFIGURATION, current.version, revision=revision)


def due_certificate(seen: Observation) -> Iterator[Proposal]:
    """A renewal by itself, so that it does not wait for whatever else is held."""
    current = seen.record.current
    if current is None or not current.generated:
        return
    if (revision := refreshed(seen, current, current.watched)).generated != current.generated:
        yield Proposal(CERTIFICATE, current.version, revision=revision)


def due_chart_certificate(seen: Observation) -> Iterator[Proposal]:
    """A renewal of the certificates that a chart made, by itself, so that it waits for nothing else."""
    if seen.renewed and seen.renewed[0] is seen.record.current:
        yield Proposal(CERTIFICATE, seen.renewed[0].version, revision=restamped(*seen.renewed))


CAUSES: tuple[Callable[[Observation], Iterator[Proposal]], ...] = (
    requested_rollback,
    withdrawn_version,
    changed_policy,
    unapproved_version,
    chosen_version,
    changed_configuration,
    due_certificate,
    due_chart_certificate,
)


def with_proposals(seen: Observation) -> Observation:
    return replace(seen, proposals=tuple(proposal for cause in CAUSES for proposal in cause(seen)))

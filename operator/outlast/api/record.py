"""The record: all that is needed to repair, roll back, tear down or restore an Operand without its template.

This is a stored format. A new field needs a default; any other change needs a new FORMAT and a migration.
"""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from outlast.api import labels
from outlast.api.objects import Key, Obj, Ref, annotation, digest, ref_of
from outlast.api.operand import OperandSpec
from outlast.api.outputs import Output
from outlast.api.rules import ConditionRule

FORMAT = 1

Outcome = Literal["Progressing", "Healthy", "Failed", "RolledBack", "Superseded"]
Operation = Literal["install", "upgrade", "rollback", "delete"]


class Stored(BaseModel):
    # Fields that a later release added survive a downgrade and an upgrade.
    model_config = ConfigDict(extra="allow", frozen=True, hide_input_in_errors=True, defer_build=True)

    def but(self, **changes: Any) -> Self:
        """A copy with these fields changed."""
        assert changes.keys() <= type(self).model_fields.keys(), changes.keys()
        return self.model_copy(update=changes)


class Entry(Stored):
    """An object that may exist because of this Operand."""

    api_version: str
    keep: bool = False
    phase: int = 0
    reachable: bool = True  # False while its kind has never been open to the operator, which so cannot have made it
    hook: bool = False  # a chart's hook made it, so no revision lists it among its objects
    pending: bool = False  # no revision has been healthy with it, so an object of that name may be someone else's
    foreign: str = ""  # the UID of someone else's object that was found under this name
    lingering: list[str] = []  # secrets that an earlier manifest put into it; see `decisions.operand.lingering`
    is_opaque: bool = False  # there were too many of those to find or to keep, so any of its text may be one


class ChartState(Stored):
    """What a chart's revision passes on to the next render, and to the renewal of its certificates."""

    upgrade: bool = False  # it was rendered as an upgrade
    memory: dict[str, list[list[str]]] = {}  # for each field with random text: [text, shape, context] of each piece
    steps: list[tuple[float, dict[str, list[str]]]] = []  # of renewals under way: a time, and the PEM blocks to swap
    renew_at: float | None = None
    render_at: float | None = None  # when a certificate is due that only Helm can make

    @property
    def has_pem(self) -> bool:
        """Whether the chart has made a certificate or a key."""
        return any("-----BEGIN" in piece[0] for pieces in self.memory.values() for piece in pieces)


class Shape(Stored):
    """The part of one OperandPolicy that a render depends on."""

    name: str
    created: float = 0  # of the policy, which counts its generations anew once it is restored
    generation: int = 0  # the policy's, when the Operand took it
    spec: Obj  # those of values, patches, images and imagePullSecrets that are not empty

    @property
    def digest(self) -> str:
        return digest(self.spec)

    @property
    def edition(self) -> tuple[float, int]:
        """Greater for a later shape of the same policy."""
        return self.created, self.generation


class PolicyCopy(Stored):
    """An OperandPolicy as it was last seen in working order. It stands in while the policy is broken or missing."""

    created: float
    generation: int
    token: str = ""  # its requested-at
    spec: Obj
    matches: bool = True  # False while the Operand waits to be rid of it
    deleted: bool = False  # by someone who meant it, and not by an uninstall


class Given(Stored):
    """One value that a revision was rendered from, as far as the history may show it."""

    text: str | None = None  # JSON, cut short; None for what may be a secret
    digest: str = ""  # of a value that `text` does not give in full
    source: str = ""  # such as "Secret db", for one from valuesFrom
    key: str = ""


class Revision(Stored):
    """One set of objects that an Operand runs, or has been asked to run."""

    number: int = 0
    package: str = ""  # unknown in a rebuilt record
    version: str
    template: str = ""  # the digest under which the template is archived
    inputs: str = ""  # a digest of all that was rendered from
    tenant: str = ""  # a digest of the tenant's share of that, which tells an edit from a release
    objects: list[Obj]  # hardened, in apply order, each with its annotation outlast.dev/digest
    hooks: list[Obj] = []  # a chart's, labelled and in running order
    rules: list[ConditionRule] = []  # the template's
    outputs: dict[str, Output] = {}  # the template's, with their Jinja filled in
    origins: dict[str, str] = {}  # Ref.id -> file:line
    generated: dict[str, str] = {}  # the generated values that the objects hold
    rotations: dict[str, str] = {}  # the tokens of outlast.dev/rotate that it was rendered under
    sensitive: list[str] = []  # what no message may show
    watched: dict[str, str] = {}  # Ref.id -> digest, of the users' watched configuration that the pods use
    warnings: list[str] = []  # of the old names and deprecated values that it was rendered from
    policies: list[Shape] = []  # that it was rendered with, in the order of their names
    chart: ChartState | None = None
    adopts: bool = False  # it was rendered with leave to adopt, and so from the passwords and pods that it would find
    sources: str = ""  # if it adopts, a digest of what valuesFrom gave
    given: dict[str, Given] | None = None  # by the JSON of its path in the spec; None if that is not known
    looked_up: list[str] = []  # the names of the watched Secrets that its chart found
    reversible: bool = True
    revoked: bool = False  # the namespace has lost the use of its template; see `decisions.grants`
    former: list["Revision"] = []  # without objects: others that its objects may be from, and that it is revoked with
    undoes: list["Revision"] = []  # without objects: those whose objects a rollback may have to leave as they are
    started: float = 0
    settled: bool = False  # it has been healthy
    restored: bool = False  # it is a rollback
    stayed: dict[str, str] = {}  # Ref.id -> why a rollback left that object as the failed revision had it

    @property
    def is_rendered(self) -> bool:
        """False if it was pieced together from live objects, and so may lack some."""
        return bool(self.inputs)

    @property
    def chart_due(self) -> float | None:
        """When a certificate that its chart made next needs the operator."""
        times = (self.chart.renew_at, self.chart.render_at) if self.chart else ()
        return min((time for time in times if time is not None), default=None)

    def by_ref(self) -> dict[Ref, Obj]:
        return {ref_of(obj): obj for obj in self.objects}

    def same_objects(self, other: "Revision") -> bool:
        knows_hooks = self.is_rendered and other.is_rendered
        if knows_hooks and _digests(self.hooks) != _digests(other.hooks):
            return False
        return self.version == other.version and _digests(self.objects) == _digests(other.objects)


def _digests(objects: list[Obj]) -> set[str | None]:
    return {annotation(obj, labels.DIGEST) for obj in objects}


class Failure(Stored):
    """A revision that was rolled back. It is not tried again while its inputs stay the same."""

    inputs: str
    watched: dict[str, str] = {}
    message: str
    also: list[str] = []  # further inputs that would undo the rollback, or repeat a change that failed earlier

    def covers(self, inputs: str) -> bool:
        return inputs == self.inputs or inputs in self.also


class Soak(Stored):
    """The watch on a revision that has been healthy, until it has stayed so for long enough."""

    began: float
    since: float  # when it last became healthy
    lapsed: float = 0  # when it stopped being healthy, while it is not


class Kept(Stored):
    """An earlier healthy revision. `records.past` holds its objects."""

    number: int
    version: str
    inputs: str


class RollbackAnswer(Stored):
    request: str  # the value of outlast.dev/rollback
    refusal: str = ""


class Upgrade(Stored):
    """This Operand's part in a fleet rollout, until it has arrived."""

    version: str
    was_healthy: bool
    leaving: str = ""  # the withdrawn version that it goes back from, whose rollout this is
    soak: Soak | None = None
    requested_at: str = ""  # the Operand's own annotation when it set out
    started: float = 0  # when it first set out for this version
    edited: bool = False  # its tenant changed something too, so a failure may be theirs
    failed: bool = False
    blamed: bool = False  # the failure counts against the release
    suspected: bool = False  # the failure may be the release's, and counts if another namespace fails too
    rollout_token: str = ""  # the template's requested-at when it set out or failed; a new one forgives the failure
    policy: str = ""  # the OperandPolicy whose change this is, in place of a new version
    target: str = ""  # then the digest of the shape that it moves to; "" to be rid of the policy
    inputs: str = ""  # and the inputs that it set out with
    cause: str = ""  # and why it was rolled back
    earlier: Failure | None = None  # and the failure that stood before it, which stands again if this fails


class Change(Stored):
    what: str
    old: str | None = None
    new: str | None = None


class Past(Stored):
    """One entry of the history."""

    number: int
    version: str
    started: float
    outcome: Outcome = "Progressing"
    cause: str | None = None
    triggers: list[str] = []
    changes: list[Change] = []
    managers: list[str] = []


class JobRun(Stored):
    uid: str
    outcome: Literal["Complete", "Failed", "Retry"]
    status: Obj = {}


class HookRun(Stored):
    """How far a chart's hooks have come, for the current revision or for the teardown."""

    operation: Operation
    started: float
    part: Literal["pre", "post", "done"] = "pre"
    is_open: bool = True  # False until an install knows that it is one, or a teardown has deleted the objects
    finished: int = 0  # how many hooks of this event have succeeded
    failure: str = ""  # of the one after those
    doomed: list[str] = []  # Ref.ids that a delete policy has yet to delete
    expiring: dict[str, int] = {}  # Ref.id -> the time to live that a Job is yet to be given
    outdated: list[str] = []  # Ref.ids of Secrets and the like, which hooks made, that a renewal has yet to reach

    @property
    def is_untidy(self) -> bool:
        return bool(self.doomed or self.expiring or self.outdated)

    @property
    def event(self) -> str:
        return f"{self.part}-{self.operation}"


class Carried(Stored):
    """A deleted workload, kept until it is recreated so that the fields which others manage keep their values."""

    old: Obj
    paths: list[str]


class Published(Stored):
    """The value of one output."""

    text: str | None = None
    sensitive: bool = False
    problem: str = ""  # why it has no text


class Leave(Stored):
    """Leave to adopt, from a write of the Operand that the admission policy has checked."""

    uid: str  # the Operand's
    stamp: str  # names the write
    token: str = ""  # the Operand's outlast.dev/confirm-adopt
    origins: str = ""  # a digest of spec.valuesFrom
    sources: str | None = None  # a digest of what that gave when it was first read
    lapsed: bool = False  # it has given something else since
    names: list[str] = []  # the Ref.ids that were rendered before that


class Record(Stored):
    namespace: str
    name: str
    spec: Obj  # the Operand's, as last seen
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    inventory: dict[str, Entry] = {}  # by Ref.id
    uids: dict[str, str] = {}  # by Ref.id: each object's when a revision last became healthy with it
    generated: dict[str, str] = {}
    rotations: dict[str, str] = {}  # the tokens of outlast.dev/rotate that have been acted on
    current: Revision | None = None
    previous: Revision | None = None  # the last healthy revision, while the current one has not settled, or soaks
    before_soak: Revision | None = None  # the soak's way back, while `previous` is that of an edit made during it
    failure: Failure | None = None
    upgrade: Upgrade | None = None
    parked: dict[str, Upgrade] = {}  # failed parts in other rollouts than that of `upgrade`, by `Upgrade.policy`
    policies: dict[str, PolicyCopy] = {}  # those that match, or that a revision has
    reached: dict[str, str] = {}  # by policy: the digest of the last shape that made a difference to its objects
    hurried: list[str] = []  # the changes for which `outlast reconcile --now` has opened the windows
    history: list[Past] = []  # newest first
    kept: list[Kept] = []  # newest first
    versions: list[str] = []  # those that have been healthy, the latest first
    arrived: dict[str, Upgrade] = {}  # the last part in a rollout that ended well, by `Upgrade.policy`
    rollback: RollbackAnswer | None = None
    bad_edit: str = ""  # the inputs of the last revision that was rolled back to one of its own version
    jobs: dict[str, JobRun] = {}  # finished Jobs, by the digest of their manifest
    carried: dict[str, Carried] = {}  # by Ref.id
    restarts: dict[str, str] = {}  # Ref.id -> the restartedAt that a workload is due
    hook_run: HookRun | None = None
    warned: list[str] = []  # digests of the API server's warnings that were shown as Events, newest last
    outputs: dict[str, Published] = {}  # of the last healthy revision
    leave: Leave | None = None
    hooks_done: bool = False  # a teardown is past its Jobs
    rebuilt: bool = False  # from live objects, and not rendered since

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.name)

    @property
    def operand_spec(self) -> OperandSpec:
        return OperandSpec.stored(self.spec)

    @property
    def healthy(self) -> Revision | None:
        return self.current if self.current and self.current.settled else self.previous

    @property
    def revisions(self) -> list[Revision]:
        return [revision for revision in (self.current, self.previous, self.before_soak) if revision]

    def part(self, policy: str = "") -> Upgrade | None:
        """Its part in the rollout of this policy or, with none named, of a version."""
        return self.upgrade if self.upgrade and self.upgrade.policy == policy else self.parked.get(policy)

    def entries(self) -> dict[Ref, Entry]:
        return {Ref.from_id(id): entry for id, entry in self.inventory.items()}

"""Every label, annotation and well-known name that outlast reads or writes."""

GROUP = "outlast.dev"
API_VERSION = f"{GROUP}/v1alpha1"
MANAGER = "outlast"
FINALIZER = f"{GROUP}/lifecycle"

STATE_NAMESPACE = "outlast-state"
LEASE = "outlast"
RELEASER = "outlast-releaser"

# Labels on every managed object.
OPERAND = f"{GROUP}/operand"
NAMESPACE = f"{GROUP}/namespace"
MANAGED_BY = "app.kubernetes.io/managed-by"

# Annotations that outlast puts on managed objects.
VERSION = f"{GROUP}/version"
DIGEST = f"{GROUP}/digest"  # of the manifest as rendered; on a published OperandTemplate, of its OCI manifest
ADDED = f"{GROUP}/added"  # "true" on an object that hardening added
ADOPTED = f"{GROUP}/adopted"  # on a workload whose pods wait for their next rollout to be hardened: their digest
GENERATED = f"{GROUP}/generated"  # on a Secret: where its generated values sit, so that they can be read back
HOOK_RUN = f"{GROUP}/hook-run"  # on a chart's hook: the event and the run that made it
CHECKSUM = f"{GROUP}/config-checksum"  # on a pod template
RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"

# Annotations that a template's author puts on rendered objects.
PHASE = f"{GROUP}/phase"
KEEP = f"{GROUP}/keep"
REPLACE = f"{GROUP}/replace"
RESTART_ON_CHANGE = f"{GROUP}/restart-on-change"
HOOK = f"{GROUP}/hook"

# Set by users.
WATCH = f"{GROUP}/watch"
WAVE = f"{GROUP}/wave"
REQUESTED_AT = f"{GROUP}/requested-at"
ROLLBACK = f"{GROUP}/rollback"  # on an Operand: "REVISION@TOKEN"; with no number, the last healthy one
NOW = f"{GROUP}/now"  # on an Operand: the value of requested-at for which it does not wait for a window
ROTATE = f"{GROUP}/rotate"  # on an Operand: JSON, {generated name: token}; a new token makes a new value
CONFIRM_ADOPT = f"{GROUP}/confirm-adopt"  # on an Operand: a new value says that what it would adopt now is meant
ADOPTABLE_BY = f"{GROUP}/adoptable-by"  # NAMESPACE/NAME of an Operand that may adopt it from another namespace

# Annotations by which an administrator changes the limits of a Namespace.
MAX_OPERANDS = f"{GROUP}/max-operands"
MAX_SPEC_BYTES = f"{GROUP}/max-spec-bytes"
MAX_SPEC_ENTRIES = f"{GROUP}/max-spec-entries"
MAX_RECORD_BYTES = f"{GROUP}/max-record-bytes"

# Set by `outlast adopt`.
ADOPTING = f"{GROUP}/adopting"  # on an Operand until the command has finished: the Helm release's revision, or ""
VALUES_OF = f"{GROUP}/values-of"  # label: the Operand whose values this Secret holds

# Helm's annotations on the objects of a release, in the order of an Operand's key.
HELM_RELEASE = ("meta.helm.sh/release-namespace", "meta.helm.sh/release-name")

# On an OperandTemplate.
SOURCE = f"{GROUP}/source"  # label: the TemplateSource that published it
VERIFIED_BY = f"{GROUP}/verified-by"  # annotation: the fingerprint of the key that verified it
VERIFIED_WITH = f"{GROUP}/verified-with"  # annotation: a hash of all the keys that it was checked against

# Labels on what belongs to outlast itself.
WRAPPER = f"{GROUP}/wrapper"  # annotation: a hash of the spec.chart of the source that wrapped it
COMPONENT = f"{GROUP}/component"  # "operator" on all that an installer makes, "releaser" on the releaser's objects
AGGREGATE = f"{GROUP}/aggregate-to-operator"
TEST = f"{GROUP}/test"  # on the namespace and templates that `outlast test --cluster` makes for one run
PACKAGE = f"{GROUP}/package"  # on an admission policy or binding: the package whose Operands it checks
UNCHECKED = f"{GROUP}/unchecked"  # annotation on the binding outlast-adopt: the writes of Operands that came before it
STATE = f"{GROUP}/state"  # on a Secret in outlast-state: "record", "past", "part" or "template"
CHART_OF = f"{GROUP}/chart-of"  # on a ConfigMap in outlast-state: a hash of the template whose chart it is a part of

ADMISSION = "admission"  # the COMPONENT of the admission policies and bindings of packages
ADMISSION_SELECTOR = f"{COMPONENT}={ADMISSION}"


def owner_labels(namespace: str, name: str) -> dict[str, str]:
    return {OPERAND: name, NAMESPACE: namespace, MANAGED_BY: MANAGER}


def owner_selector(namespace: str, name: str) -> str:
    return f"{OPERAND}={name},{NAMESPACE}={namespace}"

"""The stated limits. Each lies above what real applications bring."""

KIB = 1024
MIB = 1024 * KIB

TEMPLATE_BYTES = 8 * MIB  # a template's manifests, expanded; the largest real bundles reach 4.3 MB
STORED_TEMPLATE_BYTES = 1200 * KIB  # `manifests` or `manifestsGzip` as stored; etcd takes 1.5 MiB an object
OBJECTS = 1000  # rendered for one Operand
VALUES_BYTES = 512 * KIB
VALUES_DEPTH = 32
POLICY_BYTES = 256 * KIB  # an OperandPolicy's spec, as JSON; the record of each Operand that it matches has a copy
VERSION_CHARS = 128
RANGE_CHARS = 256  # of a range of versions
RULES = 32  # on a template, and again on an Operand
EXPRESSION_CHARS = 4096
OUTPUTS = 32  # of a template
OUTPUT_CHARS = 16 * KIB
MESSAGE_CHARS = 1024  # of any condition
HISTORY = 5
KEPT_REVISIONS = 3  # healthy ones before the current, for `outlast rollback`
RENDERED_BYTES = 12 * MIB  # one Operand's objects, as JSON
FILE_BYTES = 32 * MIB  # a file that a command reads
YAML_DEPTH = 128
YAML_ALIAS_BYTES = 4 * MIB  # what the aliases of one file may expand to
GENERATED_VALUES = 64  # secrets and certificates of one Operand
SANDBOX_SECONDS = 1.25  # of CPU, for one render or one Operand's rules
SANDBOX_SECONDS_PER_MIB = 1.5  # more, for each MiB of a template's manifests
SANDBOX_BYTES = 256 * MIB
SANDBOXES_BYTES = 448 * MIB  # of all workers together, with Helm; past it a job is stopped, and later run again
PACKAGE_BYTES = 900 * KIB  # of the descriptions, parameters and chart values in one OperandPackage
PACKAGE_VERSIONS = 200  # the highest, for which it holds those
ADMISSION_CHARS = 200_000  # of CEL in one admission policy
RULE_CPU_SECONDS = 0.5  # of evaluating all rules of one Operand once
SOURCED_BYTES = 2 * MIB  # the text that one Operand's valuesFrom takes, before it is parsed
METADATA_ENTRIES = 128  # labels of an Operand; and again its annotations, its finalizers and its owners
REQUEST_CHARS = 1024  # of an Operand's annotation outlast.dev/requested-at
ROTATION_BYTES = 64 * KIB  # of all names and tokens that an Operand's annotation outlast.dev/rotate has had
COPIED_BYTES = 3 * MIB  # an object after a patch's `copy`; the API server takes no larger request
FIELD_MANAGERS = 32  # of one object, whose fields are told apart
TRACKED_VALUES = 1000  # whose changes the history tells one by one
TRACKED_PATH_CHARS = 128 * KIB  # of all their paths
SECRET_TEXTS = 5000  # of one revision, with their disguises. Past this, a message is hidden whole
SECRET_SEARCH_CHARS = 64 * MIB  # their number times the length of a text that is searched for them
LINGERING_CHARS = MIB  # of the secrets that earlier revisions may have left in one Operand's objects
POD_SECRETS_BYTES = MIB  # of the Secrets' data, as base64, that is hidden in what a failed pod said
OBJECT_CONDITIONS_BYTES = 256 * KIB  # of the conditions in status.objects

# Of one namespace, unless its annotations say otherwise.
NAMESPACE_OPERANDS = 10_000
NAMESPACE_SPEC_BYTES = 64 * MIB
NAMESPACE_SPEC_ENTRIES = 100_000  # in the lists of a spec for which the operator keeps something in memory
NAMESPACE_RECORD_BYTES = 128 * MIB  # compressed, as etcd holds them
NAMESPACE_REFUSED = 10_000  # Operands past a namespace's limit that the operator still looks at

# What the caches hold. Past these nothing is refused: a pass reads what it needs from the API server.
HELD_OBJECT_BYTES = 128 * KIB
HELD_UNUSED_BYTES = 32 * KIB  # of a labelled object that no pass has asked for
HELD_NAMESPACE_BYTES = 64 * MIB
HELD_BYTES = 192 * MIB
NOTED_NAMESPACE_BYTES = 8 * MIB  # of stubs; and again of autoscalers, of budgets, and of pods with their Events
NOTED_BYTES = 24 * MIB
PAGE_BYTES = 4 * MIB  # of a list
LISTED_BYTES = 32 * MIB  # that a pass keeps of one list
REBUILT_BYTES = 48 * MIB  # of the live objects from which a lost record is rebuilt, by `turns.bulk.weight`
LOG_LINES = 2000  # about one namespace, in a burst
LOG_LINES_PER_SECOND = 20

CHART_BYTES = 10 * MIB  # a chart with its dependencies, packed
CHART_UNPACKED_BYTES = 100 * MIB
CHART_FILES = 20_000
CHART_PART_BYTES = 900 * KIB  # a chart that does not fit in its template is stored in ConfigMaps, which take 1 MiB
CHART_SECONDS = 10  # of CPU, for reading what Helm rendered
HELM_SECONDS = 10  # of CPU, for one run of helm; the largest real charts take under 1 s
HELM_KEY_SECONDS = 40  # if the chart makes keys: one of RSA takes seconds, and sometimes many
HELM_CLOCK_SECONDS = 90  # for the same, waits included
HELM_OUTPUT_BYTES = 24 * MIB
LOOKUPS = 2000  # different ones, in one render
LOOKUP_BYTES = 16 * MIB  # of all their answers

ARCHIVE_BYTES = TEMPLATE_BYTES + 2 * MIB  # a template's archive in a registry, compressed and expanded alike
REGISTRY_DOCUMENT_BYTES = 4 * MIB  # a manifest, a signature or a page of tags
REGISTRY_TAGS = 50_000  # in one repository, signatures' tags included
SOURCE_VERSIONS = 1000  # in a TemplateSource's range; the highest are taken
SOURCE_CHART_VERSIONS = 20  # the same where they are charts, which are large and many, unless maxVersions says more
INDEX_BYTES = 64 * MIB  # a chart repository's index.yaml
INDEX_NODES = 500_000  # keys and values that are kept of it: about 20 for each version of the chart that is wanted
SIGNATURES = 64  # tried for one version, in each of cosign's formats
REGISTRY_SILENCE_SECONDS = 15  # to connect, and between two bytes of a reply
REGISTRY_REQUEST_SECONDS = 120
SOURCE_PASS_SECONDS = 600

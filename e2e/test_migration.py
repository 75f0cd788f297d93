"""What a real kubelet reports of a failed migration reaches the Operand's status, without the password."""

from testkit.clusters.images import BUSYBOX
from testkit.harness.looking import secret_value
from testkit.sample import PASSWORD


def migration(policy):
    return f"""---
apiVersion: batch/v1
kind: Job
metadata: {{name: "{{{{ operand.name }}}}"}}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: {policy}
      containers:
      - name: migrate
        image: {BUSYBOX}
        command: [sh, -c, 'sleep 2; echo "no table users, with $password"; exit 4']
        envFrom: [{{secretRef: {{name: "{{{{ operand.name }}}}"}}}}]
        terminationMessagePolicy: FallbackToLogsOnError
"""


def test_a_failed_migration_says_why_and_keeps_its_log(cluster, operator, namespace, publish, create_operand):
    operands = {}
    for policy in ("Never", "OnFailure"):  # under OnFailure, Kubernetes deletes the pod as the Job fails
        template = publish(PASSWORD)
        operands[policy] = hello = create_operand(template, policy.lower(), version="*")
        hello.wait()
        template.release("1.1.0", PASSWORD + migration(policy))
    for hello in operands.values():
        hello.wait("Stalled", True, "RolledBack", "exit code 4: no table users, with <hidden>", timeout=60)
    operands["Never"].next_pass()
    assert secret_value(operands["Never"], "password") in cluster.kubectl("logs", "job/never", "-n", namespace)

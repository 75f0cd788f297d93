"""Places new pods on nodes of the cluster's architectures: the operand of the uninstall suite.

    webhook      puts a scheduling gate on each new pod of a namespace labelled for placement
    controller   gives gated pods an architecture affinity, and lifts the gate
    ungate       lifts every gate and exits, for the teardown

Every step asks the API server, and nothing is cached, so a lost right stops the next pod.
"""

import base64
import json
import os
import signal
import ssl
import sys
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

DOMAIN = os.environ.get("DOMAIN", "placement.example")  # so that two copies keep to their own pods
GATE = f"{DOMAIN}/gate"
STATE = f"{DOMAIN}/state"  # a pod label: gated, placed or ungated
ENABLED = f"{DOMAIN}/enabled"  # a namespace label
HOLD = f"{DOMAIN}/hold"  # a pod annotation: the controller leaves its gate on
ARCHITECTURE = "kubernetes.io/arch"

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
CERTIFICATES = Path(os.environ.get("CERTIFICATES", "/tls"))
TRUST = ssl.create_default_context(cafile=ACCOUNT / "ca.crt")


def call(path, patch=None):
    request = urllib.request.Request(
        f"https://{os.environ['KUBERNETES_SERVICE_HOST']}:{os.environ['KUBERNETES_SERVICE_PORT']}/api/v1/{path}",
        data=patch and json.dumps(patch).encode(),
        method="PATCH" if patch else "GET",
        headers={
            "Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}",
            "Content-Type": "application/merge-patch+json",
        },
    )
    with urllib.request.urlopen(request, timeout=8, context=TRUST) as response:
        return json.load(response)


def gated_pods():
    return call(f"pods?labelSelector={STATE}%3Dgated")["items"]


def lift(pod, state, **spec):
    metadata = pod["metadata"]
    gates = [gate for gate in pod["spec"].get("schedulingGates", []) if gate["name"] != GATE]
    patch = {"metadata": {"labels": {STATE: state}}, "spec": {"schedulingGates": gates, **spec}}
    call(f"namespaces/{metadata['namespace']}/pods/{metadata['name']}", patch)
    print(f"{state} {metadata['namespace']}/{metadata['name']}")


def place(pod):
    architectures = sorted({node["metadata"]["labels"][ARCHITECTURE] for node in call("nodes")["items"]})
    terms = [{"matchExpressions": [{"key": ARCHITECTURE, "operator": "In", "values": architectures}]}]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    lift(pod, "placed", affinity={"nodeAffinity": required})


def admit(request):
    response = {"uid": request["uid"], "allowed": True}
    if call(f"namespaces/{request['namespace']}")["metadata"]["labels"].get(ENABLED) != "true":
        return response
    pod = request["object"]
    gates = [*pod["spec"].get("schedulingGates", []), {"name": GATE}]
    patch = [
        {"op": "add", "path": "/spec/schedulingGates", "value": gates},
        {"op": "add", "path": "/metadata/labels", "value": {**pod["metadata"].get("labels", {}), STATE: "gated"}},
    ]
    return {**response, "patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(patch).encode()).decode()}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer({"ok": True})

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.answer({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": admit(review["request"])})

    def answer(self, body):
        content = json.dumps(body).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_request(self, *arguments):
        """Probes would drown the errors."""


def serve(port, tls=None):
    server = ThreadingHTTPServer(("", port), Handler)
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, daemon=True).start()


def webhook():
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(CERTIFICATES / "tls.crt", CERTIFICATES / "tls.key")
    serve(9443, tls)
    serve(8081)
    signal.pause()


def controller():
    serve(8081)
    while True:
        try:
            for pod in gated_pods():
                if HOLD not in pod["metadata"].get("annotations", {}):
                    place(pod)
        except OSError as error:
            print(f"cannot place pods: {error}")
        time.sleep(0.5)


def ungate():
    time.sleep(2)  # API servers take a moment to notice that the webhook is gone
    for pod in gated_pods():
        lift(pod, "ungated")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # process 1 has no default handler
    {"webhook": webhook, "controller": controller, "ungate": ungate}[sys.argv[1]]()

# The first process of one node, in mount, PID and network namespaces of its own: when it ends, so do the node's
# containers and mounts. It runs in the node's directory, which real_nodes.py has filled.
set -eu
kubelet=$1 proxy=$2 name=$3 address=$4 zone=$5

mount --make-rprivate /
mount --make-rshared /

# The kubelet rewrites these machine-wide settings, so it gets copies.
for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
  kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
  cat "/proc/sys/$setting" >"sysctl-${setting##*/}"
  mount --bind "sysctl-${setting##*/}" "/proc/sys/$setting"
done

# Paths that these programs do not let us choose. Sockets go here too, since their paths must be short.
for directory in /run/containerd /var/lib/kubelet /var/lib/cni /var/log/containers; do
  mkdir -p "$directory"
  mount -t tmpfs tmpfs "$directory"
done

containerd --config containerd.toml >containerd.log 2>&1 &
until [ -S /run/containerd/containerd.sock ]; do sleep 0.1; done
ctr --namespace k8s.io images import ../images.tar

"$kubelet" --config kubelet.json --kubeconfig ../node.kubeconfig --hostname-override "$name" --node-ip "$address" \
  --node-labels "topology.kubernetes.io/zone=$zone" >kubelet.log 2>&1 &
"$proxy" --kubeconfig ../node.kubeconfig --hostname-override "$name" --oom-score-adj 0 --conntrack-max-per-core 0 \
  --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0 >kube-proxy.log 2>&1 &
wait

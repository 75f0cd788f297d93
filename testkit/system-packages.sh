#!/bin/sh
# Installs those of the Debian packages that real nodes and other tests need whose programs are missing.
set -eu

missing=
need() { command -v "$1" >/dev/null || missing="$missing $2"; }
need containerd containerd
need runc runc
need /usr/lib/cni/bridge containernetworking-plugins
need iptables iptables
need ip iproute2
if ! command -v busybox >/dev/null || ldd "$(command -v busybox)" >/dev/null 2>&1; then
  missing="$missing busybox-static"
fi
if [ "${1:-}" = --all ]; then
  need docker-registry docker-registry
  need htpasswd apache2-utils
  need promtool prometheus # conda-forge's has no promtool
  need git git
  need make make
fi

[ -n "$missing" ] || exit 0
echo "Installing Debian packages:$missing"
apt-get update -qq
# --no-remove: never displace something that is there, such as Docker's own containerd.
DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-remove --no-install-recommends $missing >/dev/null

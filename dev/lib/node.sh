# shellcheck shell=bash
# The cluster on Linux with no Docker: Kubernetes' own daemons, in their own network, mount, PID and
# cgroup namespaces. It has no uplink, so its images are built locally. dev/lib/boot is its init.
# shellcheck source=dev/lib/images.sh
source "$DEV/lib/images.sh"

NODE_IP=10.200.0.1
PKI=$RUN/pki
export PATH=$STORE/bin:$PATH:/usr/sbin:/sbin KUBECONFIG=$RUN/kubeconfig
NO_PROXIES=(env -u HTTP_PROXY -u HTTPS_PROXY -u http_proxy -u https_proxy)

missing_prerequisites() {
  [ "$(uname -s)" = Linux ] || { echo "a running Docker engine"; return; }
  local tool instead="(or a running Docker engine instead)"
  [ "$(id -u)" = 0 ] || echo "root $instead"
  for tool in apt-get go micromamba nsenter unshare setsid; do have $tool || echo "$tool $instead"; done
}

# Unpacked, not installed: the containerd package would start a service and displace Docker's own.
unpack_runtime() {
  rm -rf "$STORE/runtime"; mkdir -p "$STORE/runtime" "$STORE/bin"; cd "$STORE/runtime" || return
  apt-get download "$@" || { apt-get update -qq; apt-get download "$@"; }
  for package in *.deb; do dpkg -x "$package" .; rm "$package"; done
  ln -sf "$PWD"/usr/*bin/* "$STORE/bin"
}

# Only the named programs go on PATH, so that the environment's libraries and tools shadow nothing.
fetch_kubernetes() {
  rm -rf "$STORE/kubernetes"
  micromamba create -y -q -r "$STORE/conda" -p "$STORE/kubernetes" --override-channels -c conda-forge "$@"
  ln -sf "$STORE"/kubernetes/bin/{kube*,etcd,coredns,traefik} "$STORE/bin"
}

install_cluster() {
  apt_install iptables ipset iproute2 conntrack procps socat libseccomp2 mmdebstrap debian-archive-keyring
  once runtime unpack_runtime containerd runc containernetworking-plugins catatonit
  once kubernetes fetch_kubernetes kubernetes-{server,node,client}="$KUBERNETES" etcd coredns traefik
  once kube-router go_install "$STORE/bin" github.com/cloudnativelabs/kube-router/v2/cmd/kube-router@v2.1.0
  build_images
}

install_tests() {
  install_cluster
  build_test_images
  running || return 0
  load_images
  alias_image docker.io/rayproject/ray:2.52.0 oldest
}

# Process IDs are reused, after a reboot above all, so the command line must name this cluster too.
init_pid() {
  local pid
  pid=$(cat "$RUN/pid" 2>/dev/null) && grep -qaF "$RUN" "/proc/$pid/cmdline" 2>/dev/null && pgrep -P "$pid"
}
running() { [ -f "$RUN/ready" ] && init_pid >/dev/null; }
require_running() { running || die "the cluster is not running; start it with dev/cluster up"; }
inside() { nsenter --target "$(init_pid)" --net --mount --pid --uts "${NO_PROXIES[@]}" "$@"; }

run_in_cluster() {
  require_running
  exec nsenter --target "$(init_pid)" --net "${NO_PROXIES[@]}" "$@"
}

# Each connection to the host's port gets a relay inside the node's network.
publish() {
  require_running
  [ -z "$(ss -Hltn "sport = :$1")" ] || die "port $1 is in use"
  socat "TCP-LISTEN:$1,bind=127.0.0.1,reuseaddr,fork" \
    "EXEC:nsenter --target $(init_pid) --net socat STDIO TCP\\:127.0.0.1\\:$1" &
  # shellcheck disable=SC2064
  trap "kill $! 2>/dev/null" EXIT
  (run_in_cluster "${@:2}")
}

# Long-lived processes must not hold their caller's pipes or locks.
close_inherited_files() {
  local fd
  for fd in "/proc/$BASHPID/fd/"*; do
    fd=${fd##*/}
    [ "$fd" -le 2 ] || exec {fd}>&-
  done
}

# start_daemon NAME CMD...: it lives in the node's PID namespace, so `down` ends it too.
start_daemon() {
  require_running
  daemon_running "$1" && return
  (
    close_inherited_files
    # shellcheck disable=SC2016
    inside sh -c 'setsid "$@" & echo $! >"$0"' "$RUN/$1.pid" "${@:2}"
  ) >>"$RUN/log/$1.log" 2>&1 </dev/null
}
daemon_running() { [ -f "$RUN/$1.pid" ] && inside kill -0 "$(cat "$RUN/$1.pid")" 2>/dev/null; }
daemon_gone() { ! daemon_running "$1"; }
stop_daemon() {
  if daemon_running "$1"; then inside kill -KILL "$(cat "$RUN/$1.pid")"; until_ok daemon_gone "$1"; fi
  rm -f "$RUN/$1.pid"
}

# shellcheck disable=SC2054
API_SERVER=(
  kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$NODE_IP"
  --service-cluster-ip-range 10.96.0.0/12 --authorization-mode RBAC --allow-privileged
  --client-ca-file "$PKI/ca.crt" --tls-cert-file "$PKI/apiserver.crt" --tls-private-key-file "$PKI/apiserver.key"
  --kubelet-client-certificate "$PKI/apiserver-kubelet-client.crt" --kubelet-client-key "$PKI/apiserver-kubelet-client.key"
  --kubelet-preferred-address-types InternalIP --service-account-issuer https://kubernetes.default.svc
  --service-account-key-file "$PKI/sa.pub" --service-account-signing-key-file "$PKI/sa.key"
)

restart_api() {
  [[ $1 =~ ^[0-9]+$ ]] || usage
  require_running
  stop_daemon kube-apiserver
  sleep "$1"
  start_daemon kube-apiserver "${API_SERVER[@]}"
  until_ok inside kubectl get --raw /readyz
}

load_images() {
  local archive
  for archive in "$STORE"/images/*.tar; do
    [ "$archive" -ot "$archive.loaded" ] && continue
    inside ctr -n k8s.io images import "$archive" >/dev/null
    touch "$archive.loaded"
  done
}

alias_image() { require_running; inside ctr -n k8s.io images tag --force "sandbox.local/ray:${2:-1}" "$1" >/dev/null; }

# One cgroup in each hierarchy, named after the cache so that two clusters stay apart.
own_cgroups() {
  local name controller path
  name=raycomponents-$(cksum <<<"$CACHE" | cut -d' ' -f1)
  # Version 2 gives no controllers to the children of a group that holds processes, as the caller's does.
  [ ! -f /sys/fs/cgroup/cgroup.controllers ] || { echo "/sys/fs/cgroup/$name"; return; }
  while IFS=: read -r _ controller path; do
    controller=${controller#name=}
    controller=/sys/fs/cgroup/${controller:-unified}
    [ ! -d "$controller" ] || echo "$controller${path%/}/$name"
  done </proc/self/cgroup
}

up() {
  down
  mkdir -p "$RUN/log"; chmod 700 "$RUN"
  own_cgroups >"$RUN/cgroups"
  (
    close_inherited_files; cd /
    exec setsid unshare --net --mount --uts --ipc --pid --kill-child --mount-proc \
      "${NO_PROXIES[@]}" "$DEV/lib/boot" "$RUN"
  ) >"$RUN/log/boot.log" 2>&1 </dev/null &
  echo $! >"$RUN/pid"
  until [ -f "$RUN/ready" ]; do
    kill -0 $! 2>/dev/null || { tail "$RUN/log/boot.log" >&2; die "the cluster did not start"; }
    sleep 0.2
  done
}

down() {
  local pid group
  if pid=$(init_pid); then kill -KILL "$pid"; until_ok test ! -d "/proc/$pid"; fi
  [ ! -f "$RUN/cgroups" ] || while read -r group; do
    [ ! -d "$group" ] || until_ok find "$group" -depth -type d -delete
  done <"$RUN/cgroups"
  rm -rf "$RUN"
}

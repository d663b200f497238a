# shellcheck shell=bash
# The cluster on a machine with a Docker engine.
KIND=v0.30.0 NAME=raycomponents
export PATH=$STORE/bin:$PATH KUBECONFIG=$RUN/kubeconfig

missing_prerequisites() {
  have curl || echo curl
  docker info >/dev/null 2>&1 || echo "a running Docker engine"
}

download() {
  curl -fsSL --create-dirs -o "$STORE/bin/$1" "$2"
  chmod +x "$STORE/bin/$1"
}

install_cluster() {
  once kind download kind "https://kind.sigs.k8s.io/dl/$KIND/kind-$(os_name)-$(cpu_name)"
  once kubectl download kubectl "https://dl.k8s.io/release/v$KUBERNETES/bin/$(os_name)/$(cpu_name)/kubectl"
}

running() { [ -f "$RUN/ready" ] && kubectl get --raw /readyz >/dev/null 2>&1; }

up() {
  down
  mkdir -p "$RUN"
  kind create cluster --name $NAME --kubeconfig "$KUBECONFIG" --wait 5m
  touch "$RUN/ready"
}

down() {
  [ -d "$RUN" ] || return 0
  kind delete cluster --name $NAME --kubeconfig "$KUBECONFIG"
  rm -rf "$RUN"
}

run_in_cluster() {
  [ -f "$RUN/ready" ] || die "the cluster is not running; start it with dev/cluster up"
  exec "$@"
}

# Commands already share the browser's localhost.
publish() { run_in_cluster "${@:2}"; }

# shellcheck shell=bash disable=SC2034
# Shared by the scripts in dev/. Keep it to bash 3.2, which macOS ships.
set -euo pipefail

DEV=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
ROOT=$(dirname "$DEV")
CACHE=${RAYCOMPONENTS_CACHE:-$HOME/.cache/raycomponents}
case $CACHE in /*) ;; *) CACHE=$PWD/$CACHE ;; esac
export RAYCOMPONENTS_CACHE=$CACHE
KUBERNETES=1.34.3

# "kind" or "node". A cluster that exists settles it, so that starting Docker does not hide one.
choose_backend() {
  if [ -f "$CACHE/node/run/ready" ]; then echo node
  elif [ -f "$CACHE/kind/run/ready" ] || docker info >/dev/null 2>&1; then echo kind
  else echo node
  fi
}
export RAYCOMPONENTS_BACKEND=${RAYCOMPONENTS_BACKEND:-$(choose_backend)}
BACKEND=$RAYCOMPONENTS_BACKEND
STORE=$CACHE/$BACKEND # outlives the cluster
RUN=$STORE/run        # goes with the cluster

say() { echo "==> $*" >&2; }
die() { echo "error: $*" >&2; exit 1; }
have() { command -v "$1" >/dev/null; }
usage() { sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0" >&2; exit 2; }

case $BACKEND in kind | node) ;; *) die "RAYCOMPONENTS_BACKEND is '$BACKEND'; use kind or node" ;; esac

until_ok() {
  local deadline=$((SECONDS + 180))
  until "$@" >/dev/null 2>&1; do
    [ $SECONDS -lt $deadline ] || die "timed out waiting for: $* (logs are in $RUN/log)"
    sleep 0.2
  done
}

# once NAME FUNCTION ARGS...: run a build step, unless it has finished with this code and these arguments.
# Its output goes to a log, which is shown if it fails. Never call it in a condition: that disables `set -e`.
once() {
  local name=$1 stamp=$STORE/done/$1 log=$STORE/log/$1.log recipe status started=$SECONDS
  shift
  recipe=$({ declare -f "$1"; echo "$@"; } | cksum)
  [ "$(cat "$stamp" 2>/dev/null)" != "$recipe" ] || return 0
  say "Installing $name (first time only; log: $log)"
  mkdir -p "$STORE/done" "$STORE/log"
  rm -f "$stamp"
  set +e
  (set -e; "$@") >"$log" 2>&1 </dev/null
  status=$?
  set -e
  [ $status = 0 ] || { tail -n 20 "$log" >&2; die "could not install $name; run the command again to resume"; }
  echo "$recipe" >"$stamp"
  echo "    done in $((SECONDS - started)) s" >&2
}

# apt_install PACKAGE...: leaves apt alone when they are all there.
apt_install() {
  local package missing=()
  for package; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  say "Installing Debian packages: ${missing[*]}"
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# go_install FOLDER PACKAGE@VERSION
go_install() { GOBIN=$1 GOFLAGS=-buildvcs=false go install "$2"; }

# go_source MODULE@VERSION: prints the folder that holds it.
go_source() { go mod download "$1" && go list -m -f '{{.Dir}}' "$1"; }

os_name() { uname -s | tr '[:upper:]' '[:lower:]'; }
cpu_name() { uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/'; }

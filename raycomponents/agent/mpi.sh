#!/bin/sh
# Runs in the user's image, and asks nothing of it but sshd, ssh and a POSIX shell's usual tools.
#
#   mpi.sh worker [COMMAND...]   sshd, with the worker's own command beside it
#   mpi.sh launcher COMMAND...   waits for the hostfile, then becomes COMMAND
#   mpi.sh session               what sshd runs for each connection
#   mpi.sh passwd                gives this uid a name and a shell, which ssh insists on
set -eu

rc_self=$0
rc_state=/run/raycomponents
rc_told=/etc/mpi

say() { printf 'raycomponents: %s\n' "$*" >&2; }

unfit() {
  say "$*"
  exit 78
}

find_program() {
  PATH=$PATH:/usr/sbin:/usr/local/sbin command -v "$1" || unfit "the image has no $1. Install $2 in it."
}

prepare() {
  find_program ssh "an ssh client (openssh-client)" >/dev/null
  id -un >/dev/null 2>&1 ||
    unfit "user $(id -u) is not in the image's /etc/passwd. Set runAsUser in podTemplate, and an entry is added."
  # ssh refuses a key that others may read, and a Secret's mode cannot be relied on under an fsGroup.
  rm -f "$rc_state/key"
  (umask 077 && cat /etc/raycomponents/key >"$rc_state/key")
  printf '* %s\n' "$(cat /etc/raycomponents/key.pub)" >"$rc_state/known_hosts"
  # Hydra's proxies would call back by host name, which does not resolve.
  while read -r rc_interface rc_destination _; do
    [ "$rc_destination" != 00000000 ] || break
  done </proc/net/route
  export HYDRA_IFACE="${HYDRA_IFACE:-${rc_interface:-eth0}}"
  export I_MPI_HYDRA_IFACE="${I_MPI_HYDRA_IFACE:-$HYDRA_IFACE}"
}

# In this shell, so that what it exports reaches the ranks.
set_up() {
  [ -n "${RAYCOMPONENTS_SETUP:-}" ] || return 0
  set +u
  eval "$RAYCOMPONENTS_SETUP"
}

start_sshd() {
  rc_sshd=$(find_program sshd "an ssh server (openssh-server)")
  if [ "$(id -u)" = 0 ]; then chmod 755 /run/sshd; fi
  # A copy has no file capabilities, which would keep it from starting where all capabilities are dropped.
  if ! ("$rc_sshd" -V || [ $? -lt 126 ]) >/dev/null 2>&1; then
    cp "$rc_sshd" "$rc_state/sshd"
    rc_sshd=$rc_state/sshd
  fi
  export -p >"$rc_state/env"
  set -- -e -f /dev/null -p "$RAYCOMPONENTS_SSH_PORT" -h "$rc_state/key" \
    -o AuthorizedKeysFile=/etc/raycomponents/key.pub -o AuthenticationMethods=publickey \
    -o "ForceCommand=/bin/sh $rc_self session" -o AcceptEnv=RAYCOMPONENTS_ATTEMPT -o AllowTcpForwarding=no \
    -o PidFile=none -o StrictModes=no -o UsePAM=no -o MaxStartups=1000 -o LogLevel=FATAL
  "$rc_sshd" -t "$@" || unfit "sshd cannot run in this image as user $(id -u)."
  "$rc_sshd" -D "$@" &
  rc_sshd_pid=$!
}

worker() {
  trap 'exit 0' TERM
  prepare
  # In the background, since a shell acts on TERM only between commands.
  serve "$@" &
  wait $!
}

serve() {
  set_up
  start_sshd
  # If the worker's own command ends well, sshd goes on.
  if [ $# -gt 0 ]; then "$@"; fi
  wait "$rc_sshd_pid"
}

session() {
  # shellcheck source=/dev/null
  . "$rc_state/env"
  cd "$PWD"
  exec /bin/sh -c "${SSH_ORIGINAL_COMMAND:-exec /bin/sh -i}"
}

# These two look for a hostfile only where they are told to.
add_hostfile_flag() {
  rc_tool=$(command -v "$1") || return 0
  mkdir -p "$rc_state/bin"
  printf '#!/bin/sh\nexec /bin/sh %s with_hostfile "%s" "$@"\n' "$rc_self" "$rc_tool" >"$rc_state/bin/$1"
  chmod +x "$rc_state/bin/$1"
  export PATH="$rc_state/bin:$PATH"
}

with_hostfile() {
  rc_tool=$1
  shift
  for rc_word; do
    case $rc_word in
      -H | --hosts* | --hostfile* | -hostfile | --host-discovery-script*) exec "$rc_tool" "$@" ;;
      python* | */python* | *.py | *.sh | --module) break ;; # The rest are the program's own arguments.
    esac
  done
  exec "$rc_tool" --hostfile "$rc_told/hosts-with-slots" "$@"
}

wait_for_workers() {
  say "waiting for the workers"
  rc_said=
  until [ -s "$rc_told/attempt" ]; do
    rc_news=
    read -r rc_news <"$rc_told/waiting" || true
    [ "$rc_news" = "$rc_said" ] || say "$rc_news"
    rc_said=$rc_news
    sleep 0.05
  done
  RAYCOMPONENTS_ATTEMPT=$(cat "$rc_told/attempt")
  export RAYCOMPONENTS_ATTEMPT
}

launcher() {
  trap 'exit 143' TERM
  [ ! -e "${rc_self%/*}/ended" ] || unfit "this run has already ended. $(cat "${rc_self%/*}/ended")"
  prepare
  set_up
  command -v "$1" >/dev/null ||
    unfit "the image has no $1 on its PATH. If its entrypoint sets the PATH, give args instead of command."
  add_hostfile_flag horovodrun
  add_hostfile_flag deepspeed
  if [ -n "${RAYCOMPONENTS_LAUNCHER_IS_WORKER:-}" ]; then start_sshd; fi
  wait_for_workers
  exec "$@"
}

passwd() {
  # The first entry for a uid wins, so this also mends one whose shell is nologin.
  rc_name=$(id -un 2>/dev/null) || rc_name=mpi
  rc_home=/tmp
  if [ -d "${HOME:-/}" ] && [ -w "${HOME:-/}" ]; then rc_home=$HOME; fi
  printf '%s:*:%s:%s::%s:/bin/sh\n' "$rc_name" "$(id -u)" "$(id -g)" "$rc_home" | cat - /etc/passwd >"$rc_state/passwd"
}

"$@"

# Sourced by the scripts beside it: makes .venv and puts it first on PATH.
# shellcheck shell=bash

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# install NAME PIP_ARGUMENT...: install a set of packages, unless it is there and current.
install() {
    local stamp="$root/.venv/installed-$1" wanted
    shift
    wanted=$(cat "$root/pyproject.toml" "$root/constraints.txt" | cksum)
    [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ] && return
    echo "Installing $* into .venv" >&2
    (cd "$root" && python -m pip install --quiet --constraint constraints.txt "$@")
    echo "$wanted" >"$stamp"
}

if [ ! -x "$root/.venv/bin/pip" ]; then
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Treadle needs Python 3.11 or later.")'
    python3 -m venv "$root/.venv"
fi
export PATH="$root/.venv/bin:$PATH"
# Without bytecode, each of the hundreds of servers that the tests start would compile itself anew.
unset PYTHONDONTWRITEBYTECODE
install pip "pip>=25.1"

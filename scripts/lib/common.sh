# shellcheck shell=bash
# Sourced by the scripts: where things are, and how to talk to the user.
# shellcheck disable=SC2034 # the variables are for the scripts that source this file

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
deps=$root/.deps
# Downloads live outside the checkout, so that clones and worktrees share them.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/xtfix
# Debian's python3-* packages install for this interpreter, whichever comes first on PATH.
python=/usr/bin/python3

say() {
    echo "${0##*/}: $*" >&2
}

die() {
    say "$*"
    exit 1
}

# Prints the comment that opens the running script.
usage() {
    sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"
}

usage_error() {
    say "$*"
    usage >&2
    exit 2
}

# Prints the absolute build folder of a target: $BUILD_DIR if set, else build/ or build-TARGET/.
build_dir_of() {
    local default=$root/build-$1
    [[ $1 == native ]] && default=$root/build
    realpath -m "${BUILD_DIR:-$default}"
}

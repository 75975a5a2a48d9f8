#!/usr/bin/env bash
# Usage: create_venv.sh DIRECTORY
# Creates a virtual environment with the Python version in .python-version, or in $PYTHON if that
# names an interpreter. An environment of that version is kept, and one of another is rebuilt.
set -euo pipefail
venv_directory=${1:?usage: create_venv.sh DIRECTORY}

get_version() {
    "$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null
}

if [ -n "${PYTHON:-}" ]; then
    version=$(get_version "$PYTHON") || { echo "error: PYTHON=$PYTHON does not run" >&2; exit 1; }
else
    version=$(tr -d '[:space:]' < "$(dirname "$0")/../.python-version")
fi

find_on_path() {
    local candidate
    # Every match is tried, since a version manager's shim may exist and fail.
    while read -r candidate; do
        if [ "$(get_version "$candidate")" = "$version" ]; then
            echo "$candidate"
            return
        fi
    done < <(type -aP ${PYTHON:+"$PYTHON"} python3 "python$version")
    return 1
}

install_with_conda() {
    local conda prefix="${XDG_CACHE_HOME:-$HOME/.cache}/docmm/python$version"
    conda=$(type -P micromamba mamba conda | head -n 1)
    if [ ! -x "$prefix/bin/python" ]; then
        [ -n "$conda" ] || return 1
        "$conda" create -y -q -p "$prefix" --override-channels -c conda-forge "python=$version" >&2 ||
            return 1
    fi
    echo "$prefix/bin/python"
}

install_with_uv() (
    if ! type -P uv >/dev/null; then
        temporary_venv=$(mktemp -d)
        trap 'rm -rf "$temporary_venv"' EXIT
        # pyenv's shims fail in a directory whose .python-version names a version that it lacks.
        cd "$temporary_venv"
        python3 -m venv . && bin/python -m pip install --quiet uv >&2 || exit 1
        PATH="$temporary_venv/bin:$PATH"
    fi
    uv python install --no-bin "$version" >&2 && uv python find --system "$version"
)

if [ "$(get_version "$venv_directory/bin/python")" = "$version" ]; then
    # An environment from `uv venv` has no pip.
    compgen -G "$venv_directory/bin/pip*" >/dev/null || "$venv_directory/bin/python" -m ensurepip
    exit 0
fi
if [ -n "$(ls -A "$venv_directory" 2>/dev/null)" ] && [ ! -f "$venv_directory/pyvenv.cfg" ]; then
    echo "error: $venv_directory is not a virtual environment, so it was not replaced" >&2
    exit 1
fi
if ! interpreter=$(find_on_path || install_with_conda || install_with_uv); then
    echo "error: Python $version was not found and could not be installed. Install it, then run" \
        "\`make PYTHON=/path/to/python$version\`" >&2
    exit 1
fi
"$interpreter" -m venv --clear "$venv_directory"

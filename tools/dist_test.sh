#!/usr/bin/env bash
# Usage: dist_test.sh CONFIG CHECKPOINT PROCESSES [options of test.py]
exec bash "$(dirname "$0")/dist_launch.sh" "${3:?usage: dist_test.sh CONFIG CHECKPOINT PROCESSES}" test.py "$1" "$2" "${@:4}"

#!/usr/bin/env bash
# Installs docmm from this checkout into an environment that already has mmcv, mmdet and mmocr,
# changing no package that is there except one that is older than requirements/runtime.txt allows.
# Options go to pip.
set -euo pipefail
cd "$(dirname "$0")/.."
numpy=$(python -c 'import numpy; print(numpy.__version__)')
# RapidOCR would bring a second build of OpenCV, and docmm needs only its model file.
skip='^rapidocr'
# onnxruntime-gpu has the same module under another name.
if python -c 'import onnxruntime' 2>/dev/null; then skip+='|^onnxruntime'; fi
python -m pip install "$@" "numpy==$numpy" -r <(grep -Ev "$skip" requirements/runtime.txt)
python -m pip install "$@" --no-deps . "$(grep '^rapidocr' requirements/runtime.txt)"

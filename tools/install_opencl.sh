#!/bin/sh
# Installs PoCL, an OpenCL device that runs on the CPU, and the simulator Oclgrind, where that needs
# no password. Without them, their tests are skipped, or fail in CI.
set -u
if ls /etc/OpenCL/vendors/*.icd >/dev/null 2>&1 && command -v oclgrind >/dev/null; then
    exit 0
fi
if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    export DEBIAN_FRONTEND=noninteractive
    apt-get update -qq
    apt-get install -qq --yes --no-install-recommends pocl-opencl-icd oclgrind >/dev/null
else
    echo "For the OpenCL tests, install PoCL and Oclgrind: apt-get install pocl-opencl-icd oclgrind"
fi

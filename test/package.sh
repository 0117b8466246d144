#!/bin/sh
# Builds the Python package as a user would, and uses it in new environments that have no torch.
# FULL=1 adds an install from a git URL, which takes the last commit and builds it as pip does.
set -u
. test/support.sh

export PIP_DISABLE_PIP_VERSION_CHECK=1
unset PYTHONPATH

# pip builds in TMPDIR.
export TMPDIR="$work/with a space"
mkdir "$TMPDIR"
cp examples/numpy_jit.py test/installed/check_package.py LICENSE "$work"

# pip_in ENVIRONMENT ARGUMENT...: one pip serves them all, since installing it takes seconds.
pip_in() {
    environment=$work/$1
    shift
    [ -d "$environment" ] || "$PYTHON" -m venv --without-pip "$environment" || return
    "$PYTHON" -m pip --python "$environment/bin/python" --quiet "$@"
}

# From a copy, since setuptools would add whatever an earlier build here had listed.
sdist_is_built() {
    mkdir "$work/copy" && tar -c --exclude='*.egg-info' --exclude=./build --exclude='./.?*' . |
        tar -x -C "$work/copy" && cd "$work/copy" && pip_in builder install --no-compile setuptools &&
        ../builder/bin/python -c 'from setuptools import build_meta; build_meta.build_sdist("..")' &&
        tar -tf ../jitind-*.tar.gz | grep '^[^/]*/LICENSE$' && rm -r "$work/copy"
}

# Without optimising or forced inlining, it builds soonest.
wheel_is_built_from_the_sdist() {
    export CFLAGS=-O0
    cd "$work" && pip_in builder wheel --no-deps --no-cache-dir jitind-*.tar.gz &&
        ls jitind-*-cp311-abi3-linux_"$(uname -m)".whl
}

# works_in ENVIRONMENT
works_in() {
    cd "$work" && deployed "$1/bin/python" numpy_jit.py &&
        outside JITIND_CACHE=off "$1/bin/python" check_package.py &&
        deployed "$1/bin/jitind" run double.jip x=21 | grep -xF 'y: f32[] = 42'
}

wheel_installs_and_works() {
    pip_in 'from wheel' install --no-compile "$work"/jitind-*.whl && works_in 'from wheel'
}

uninstall_leaves_nothing() {
    pip_in 'from wheel' uninstall --yes jitind && ! find "$work/from wheel" -name '*jitind*' | grep .
}

git_url_installs_and_works() {
    [ -n "$FULL" ] || skip 'it builds everything again: set FULL=1'
    need git
    unset CFLAGS
    pip_in from-git install --no-cache-dir "git+file://$tree@$(git rev-parse HEAD)" &&
        works_in from-git
}

run_tests checkout_can_be_hidden sdist_is_built wheel_is_built_from_the_sdist \
    wheel_installs_and_works uninstall_leaves_nothing git_url_installs_and_works

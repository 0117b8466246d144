"""The build agrees with abi/baseline, and the check that says so catches each kind of break."""

import types
from pathlib import Path

import jitind
import pytest

from abi import check, headers, modules, rules

BUILD = Path(jitind.__file__).parents[2]


@pytest.mark.parametrize("surface", check.SURFACES)
def test_the_build_keeps_its_promises(surface):
    try:
        complaints = check.hold(check.SURFACES[surface](BUILD))
    except check.LackError as lack:
        pytest.skip(str(lack))
    assert not complaints, "\n".join(complaints)


def judge(old, new, complaint):
    """With no complaint, the change is safe but must be recorded."""
    verdict = rules.compare(rules.from_text(rules.to_text(old)), new)
    if complaint:
        assert any(complaint in line for line in verdict.breaks), verdict
    else:
        assert verdict.additions and not verdict.breaks, verdict


# ---- C

HEADER = """
#include <stdbool.h>
#include <stddef.h>
#define JI_MOST 16
typedef enum ji_kind { JI_FIRST, JI_SECOND } ji_kind;
typedef int ji_visitor(void *context);
typedef struct ji_spec {
    size_t struct_size;
    int low;
    int high;
    void (*release)(void *owner);
    bool last;
} ji_spec;
typedef struct ji_pair { long first; } ji_pair;
int ji_work(const ji_spec *spec, int count);
"""
C_CHANGES = [
    ("int ji_work(const ji_spec *spec, int count);", "", "function ji_work is gone"),
    ("int count", "long count", "function ji_work was"),
    ("void *context", "void *context, int more", "type ji_visitor was"),
    ("void *owner", "int owner", "field ji_spec.release was"),
    ("JI_MOST 16", "JI_MOST 32", "macro JI_MOST was `16`, and is `32`"),
    ("#include <stdbool.h>", "#define bool _Bool", "include stdbool.h is gone"),
    ("JI_FIRST,", "JI_FIRST, JI_NEW,", "JI_SECOND was `1`, and is `2`"),
    ("JI_SECOND", "JI_SECOND, JI_NEW = 0", "has the value of enumerator ji_kind.JI_FIRST"),
    ("JI_SECOND", "JI_SECOND, JI_NEW = 1L << 31", "does not fit an int"),
    ("int low;\n    int high;", "int high; int low;", "field ji_spec.low was `offset 8"),
    ("int low", "float low", "field ji_spec.low was"),
    ("bool last;", "bool last; bool more;", "lies within the 32 bytes"),
    ("bool last;", "bool last; long more; int odd;", "leaves padding"),
    ("long first;", "long first; long second;", "has no struct_size"),
    ("bool last;", "bool last; long more; int left; int right;", None),
    ("JI_SECOND", "JI_SECOND, JI_THIRD", None),
    ("int ji_work", "void ji_rest(void);\nint ji_work", None),
]


@pytest.fixture(scope="module")
def read_header(tmp_path_factory):
    path = tmp_path_factory.mktemp("abi") / "sample.h"

    def read_header(text):
        path.write_text(text)
        return headers.describe([path], [])[path.name]

    read_header.original = read_header(HEADER)
    return read_header


@pytest.mark.parametrize(("old", "new", "complaint"), C_CHANGES)
def test_a_change_to_a_header(read_header, old, new, complaint):
    judge(read_header.original, read_header(HEADER.replace(old, new)), complaint)


def test_comments_and_line_breaks_are_no_change(read_header):
    text = HEADER.replace("ji_work(const ji_spec *", "/* ; */ ji_work(\n  const ji_spec * ")
    assert read_header(text) == read_header.original


# ---- Python

MODULE = """
__all__ = ["Failure", "Thing", "work"]
class Failure(KeyError): ...
class Thing:
    def __init__(self): self.size = 1
    def __neg__(self): ...
    def run(self, x): ...
def work(a, /, b, c=1, *, d=2, **settings): ...
"""
PYTHON_CHANGES = [
    (', "work"', "", "def sample.work is gone"),
    ("self.size", "self._size", "attribute sample.Thing.size is gone"),
    ("__neg__", "__pos__", "operator sample.Thing.__neg__ is gone"),
    ("KeyError", "LookupError", "class sample.Failure was"),
    ("self, x", "self, y", "def sample.Thing.run was"),
    ("self, x", "self, x, y", "def sample.Thing.run was"),
    ("c=1", "c=0", "def sample.work was"),
    ("c=1", "e=0, c=1", "def sample.work was"),
    ("c=1, *", "*, c=1", "def sample.work was"),
    (", **settings", "", "def sample.work was"),
    ("c=1", "c=1, e=0", None),
    ("b, c", "b=0, c", None),
    ("(a, /", "(renamed, /", None),
    ("KeyError", "KeyError, TypeError", None),
]


def read_module(text):
    module = types.ModuleType("sample")
    exec(text, vars(module))
    return modules.describe(module)


@pytest.mark.parametrize(("old", "new", "complaint"), PYTHON_CHANGES)
def test_a_change_to_a_module(old, new, complaint):
    judge(read_module(MODULE), read_module(MODULE.replace(old, new)), complaint)


# ---- The other surfaces, and recording


@pytest.mark.parametrize(
    ("stem", "key", "value", "complaint"),
    [
        ("symbols", "libjitind_rt ji_run", None, "is gone"),
        ("settings", "choice isa.avx2", None, "is gone"),
        ("settings", "setting fuse", 'flag, by default "off"', "was"),
        ("settings", "maximum threads", "64", "was"),
        ("settings", "maximum threads", "10000", None),
        ("command", "option run --jit", "takes a value", "was"),
        ("command", "exit misfit", "11", "was"),
        ("command-json", "key run .outputs[].min", "text", "was"),
        ("packages", "field ji_call.more", "offset 56, size 8, void *more", "cannot grow"),
    ],
)
def test_a_change_to_a_recorded_fact(stem, key, value, complaint):
    old = rules.from_text((check.FOLDER / f"{stem}.txt").read_text())
    new = {name: fact for name, fact in (old | {key: value}).items() if fact is not None}
    judge(old, new, complaint)


def test_additions_are_asked_for_and_breaks_are_never_recorded(tmp_path):
    first, more = {"name a": ""}, {"name a": "", "name b": "2"}
    assert not check.hold({"one": first}, tmp_path, records=True)
    assert check.hold({"one": more}, tmp_path) == ["one: name b is new: run `make record-abi`"]
    assert not check.hold({"one": more}, tmp_path, records=True)
    assert not check.hold({"one": more}, tmp_path)
    broken = {"one": first, "two": first}
    assert check.hold(broken, tmp_path, records=True) == ["BREAK in one: name b is gone"]
    assert [path.read_text() for path in tmp_path.iterdir()] == ["name a\nname b: 2\n"]

"""Gives a test run its own cache, skips what lacks an optional package, and prints the counts."""

import importlib.metadata
import os
import sys
import tempfile

import pytest

OPTIONAL_PACKAGES = {"expecttest", "sympy", "torch", "transformers", "onnx", "onnxruntime"}

# Through the environment, so that the processes that tests start have them too.
CACHE = tempfile.TemporaryDirectory(prefix="jitind-test-")
os.environ["JITIND_CACHE_DIR"] = CACHE.name
os.environ.setdefault("JITIND_VERIFY", "on")

# A torch that is too old counts as a missing one.
for torch in importlib.metadata.distributions(name="torch"):
    if [int(part) for part in torch.version.split(".")[:2]] < [2, 10]:
        sys.modules["torch"] = None


class Module(pytest.Module):
    def collect(self):
        try:
            return super().collect()
        except self.CollectError as error:
            cause = error.__cause__
            if isinstance(cause, ModuleNotFoundError) and cause.name in OPTIONAL_PACKAGES:
                pytest.skip(f"{self.path.name} needs {cause.name}", allow_module_level=True)
            raise


def pytest_pycollect_makemodule(module_path, parent):
    return Module.from_parent(parent, path=module_path)


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")

    def count(*outcomes):
        return sum(len(reporter.stats.get(outcome, ())) for outcome in outcomes)

    if reporter:
        failed, skipped = count("failed", "error"), count("skipped", "xfailed")
        print(f"{count('passed', 'xpassed')} passed, {failed} failed, {skipped} skipped")
    CACHE.cleanup()

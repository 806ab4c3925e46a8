"""Installs packages for one test, without disturbing the registry that other tests see."""

import sys
import textwrap
from contextlib import contextmanager

from trackweave.core.runtime.registry import registry

WIDTH_COST = """
    import numpy as np
    import trackweave as tw

    class Width(tw.Cost):
        '''Compares widths.'''

        scale: float = tw.param(1.0, "Multiplies it.", ge=0)

        def cost(self, frame, pairs):
            return np.zeros(len(pairs))
"""


@contextmanager
def discovered(site=None):
    """A registry as a new process would find it, with the folder `site` on the path."""
    saved, paths = vars(registry()).copy(), [str(site)] if site else []
    sys.path[:0] = paths
    try:
        registry().__init__()
        yield registry()
    finally:
        vars(registry()).update(saved)
        for path in paths:
            sys.path.remove(path)
            for name, module in list(sys.modules.items()):
                if str(vars(module).get("__file__")).startswith(path):
                    del sys.modules[name]


def write_package(site, name, plugins=(("cost", "width", "Width"),), code=WIDTH_COST, preamble=""):
    """Lay out an installed package. `plugins` name things in `code`, and `preamble` runs in its entry-point module."""
    listed = [(kind, plugin, f"{name}.code:{attribute}") for kind, plugin, attribute in plugins]
    files = {
        f"{name}-1.2.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.2\n",
        f"{name}-1.2.dist-info/entry_points.txt": f"[trackweave]\n{name} = {name}\n",
        f"{name}/code.py": textwrap.dedent(code),
        f"{name}/__init__.py": (
            "import trackweave as tw\n"
            f"PLUGINS = [tw.Plugin(*plugin) for plugin in {listed}]\n"
            "@tw.hookimpl\n"
            "def trackweave_plugins():\n"
            "    return PLUGINS\n"
            f"{preamble}\n"
        ),
    }
    for path, text in files.items():
        (site / path).parent.mkdir(parents=True, exist_ok=True)
        (site / path).write_text(text)

# Python runs this at start-up in a workflow's worktree. An editable install (pip install -e) names the user's checkout,
# so tests would import the old code. This makes it name the worktree.
import os
import sys

_here = os.path.dirname(os.path.abspath(__file__))
_checkout = os.environ.get("PI_WORKFLOW_CHECKOUT")
_worktree = os.environ.get("PI_WORKFLOW_WORKTREE")


def _is_inside(folder, path):
    return os.path.normcase(os.path.join(path, "")).startswith(os.path.normcase(os.path.join(folder, "")))


def _redirected(path):
    real = os.path.realpath(path)
    if not os.path.isabs(path) or not _is_inside(_checkout, real) or _is_inside(_worktree, real):
        return path
    inner = real[len(_checkout) :]
    # Python itself and its packages may lie in the checkout, and no worktree has those.
    homes = [os.path.realpath(home) for home in (sys.prefix, getattr(sys, "base_prefix", sys.prefix))]
    if any(_is_inside(home, real) and not _is_inside(home, _checkout) for home in homes):
        return path
    return path if "site-packages" in inner or "__pypackages__" in inner else _worktree + inner


def _dropped_entries():
    # The sandbox hides the checkout, and Python drops a line of a .pth file whose folder it does not find.
    for folder in [path for path in sys.path if path.endswith("-packages") and os.path.isdir(path)]:
        for name in sorted(name for name in os.listdir(folder) if name.endswith(".pth")):
            with open(os.path.join(folder, name), "rb") as file:
                paths = [os.path.join(folder, os.fsdecode(line.rstrip())) for line in file]
            yield from (path for path in paths if not os.path.exists(path) and os.path.exists(_redirected(path)))


def _redirect():
    # The entries of PYTHONPATH have been seen to already.
    given = [os.path.abspath(path) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    sys.path[:] = [path if path in given else _redirected(path) for path in sys.path + list(_dropped_entries())]
    for name, module in list(sys.modules.items()):
        # setuptools, for a package that is not in a folder such as src.
        if name.startswith("__editable__"):
            for table in (getattr(module, "MAPPING", {}), getattr(module, "NAMESPACES", {})):
                for key, value in list(table.items()):
                    table[key] = [_redirected(path) for path in value] if isinstance(value, list) else _redirected(value)
        # The editables package, which hatch and pdm can use.
        if name == "editables.redirector":
            table = getattr(module.RedirectingFinder, "_redirections", {})
            table.update({key: _redirected(path) for key, path in table.items()})


if _checkout and _worktree:
    _redirect()

# This file hides any other of its name, so that one runs now.
sys.path[:] = [path for path in sys.path if os.path.abspath(path) != _here]
_own = sys.modules.pop(__name__)
try:
    import sitecustomize
except ImportError as error:
    if getattr(error, "name", __name__) != __name__:
        raise
finally:
    sys.modules.setdefault(__name__, _own)

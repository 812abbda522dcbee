"""Python imports this as a program starts that reports a metric."""

import importlib
import os
import sys

importlib.import_module("autoresearch_seeds").start()
_this = sys.modules.pop(__name__)
sys.path.remove(os.path.dirname(__file__))
try:
    importlib.import_module(__name__)  # The one that this file hides.
except ImportError:
    sys.modules[__name__] = _this

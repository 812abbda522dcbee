"""Python imports this as a recorded command starts. Any other Python is left as it is."""

import importlib
import os
import sys
from contextlib import suppress

_this = sys.modules.pop(__name__)
sys.path.remove(os.path.dirname(__file__))
try:
    importlib.import_module(__name__)  # The one that this file hides.
except ImportError:
    sys.modules[__name__] = _this
with suppress(ImportError, KeyError):
    importlib.import_module(os.environ["AUTORESEARCH_RECORDED_BY"]).record_this_process()

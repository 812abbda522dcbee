import sys

from pytest_autoresearch.cli.main import main

sys.exit(main())

"""`python -P -m app_server`, which is how Treadle starts itself as a child."""

import sys

from app_server.cli.main import main

sys.exit(main())

import sys

from aeropatch.cli import main

sys.exit(main())

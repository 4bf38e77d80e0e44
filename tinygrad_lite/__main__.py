import sys

from tinygrad_lite.cli import main

sys.exit(main())

"""spark-submit jobs/score.py --help"""

import sys

from spark_mlp.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["score", *sys.argv[1:]]))

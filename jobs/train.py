"""spark-submit jobs/train.py --help"""

import sys

from spark_mlp.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))

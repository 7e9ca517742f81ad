# Every target sets up what it needs, in .venv. It takes Python 3.11+ and Java 17+.
PYTHON ?= python3
VENV ?= .venv
OLDER_SPARKS = 3.5.10 4.0.5

export PATH := $(abspath $(VENV))/bin:$(PATH)
export SPARK_LOCAL_IP ?= 127.0.0.1
RUN = $(VENV)/bin/python -m

.PHONY: demo test test-slow test-versions lint bench sweep scale-out dist java

demo: java $(VENV)/.test
	$(RUN) benchmarks.demo

test: java $(VENV)/.test
	$(RUN) pytest

# A process can have one kind of Spark session, so these are three runs.
test-slow: java $(VENV)/.test
	$(RUN) pytest -m slow --ignore tests/cluster --ignore tests/connect
	$(RUN) pytest -m slow tests/connect
	$(RUN) pytest -m slow tests/cluster

test-versions: test
	for version in $(OLDER_SPARKS); do $(MAKE) test VENV=.venv-$$version SPARK=$$version || exit 1; done

lint: $(VENV)/.test
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(VENV)/bin/lint-imports

bench: java $(VENV)/.bench
	$(RUN) benchmarks.speed
	$(RUN) benchmarks.accuracy
	$(RUN) benchmarks.race
	$(RUN) benchmarks.graph_overhead
	$(RUN) benchmarks.chart

sweep: java $(VENV)/.bench
	$(RUN) benchmarks.sweep
	$(RUN) benchmarks.large
	$(RUN) benchmarks.connect

scale-out: java $(VENV)/.bench
	$(RUN) benchmarks.scale_out

# A wheel, and the archive for spark-submit's --py-files.
dist: $(VENV)/.test
	$(RUN) build --wheel
	$(VENV)/bin/python -c "import shutil, spark_mlp.engines.shipping as s; shutil.copy(s.archive(), 'dist/spark_mlp.zip')"

java:
	@"$(if $(JAVA_HOME),$(JAVA_HOME)/bin/)java" -version 2>&1 | grep -Eq 'version "(1[7-9]|[2-9][0-9])' || \
		{ echo "Spark needs Java 17 or newer. Install it (Debian: apt install default-jre-headless), or set JAVA_HOME."; exit 1; }

# Installs the extra that the stamp is named for. SPARK replaces the pinned PySpark.
$(VENV)/.%: pyproject.toml constraints.txt
	@$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 11) and 'spark-mlp needs Python 3.11 or newer. Set PYTHON.')"
	$(PYTHON) -m venv $(VENV)
	sed -e "$(if $(SPARK),s/^pyspark==.*/pyspark==$(SPARK)/;/^py4j==/d)" constraints.txt > $(VENV)/constraints.txt
	$(RUN) pip install --quiet --constraint $(VENV)/constraints.txt --editable ".[$*$(if $(filter 3.%,$(SPARK)),,$(comma)connect)]"
	touch $@

comma = ,

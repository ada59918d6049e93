# Always --workspace: each -p selection would resolve its own features and build Arrow again.
CARGO_FLAGS := --workspace --locked
BUILT := $(or $(CARGO_TARGET_DIR),target)/debug
WHEELS ?= $(or $(CARGO_TARGET_DIR),target)/wheels

.PHONY: demo install-check wheel wheel-check test lint lint-python setup bench tpch startup kills mutants simulate

## Plays three stories through the program and shows the directories as they change. The refund is then
## played again through the library, where a reader can stay open beside the writer.
demo: setup
	cargo build $(CARGO_FLAGS) --bin skep --example refund
	scripts/demo.sh "$(BUILT)/skep"
	@printf '\n=== The refund again, with a reader that began before it ===\n'
	@"$(BUILT)/examples/refund"

## Installs the committed program with `cargo install --git`, and plays the stories with it.
install-check:
	scripts/install-check.sh $(INSTALL_FLAGS)

## Builds the Python package's wheel, with RocksDB compiled into it.
wheel: setup
	$$(scripts/python-env.sh) -m pip wheel --disable-pip-version-check --no-deps --wheel-dir "$(WHEELS)" .

## Installs the committed Python package from a wheel and from a git URL, and runs the README's example.
wheel-check:
	scripts/wheel-check.sh

## Runs every test. Those on outside data are skipped if $SKEP_SHARED (default ../shared) is absent.
test: setup
	SKEP_PYTHON=$$(scripts/python-env.sh) cargo test $(CARGO_FLAGS)
	scripts/pytest.sh
	$(MAKE) lint-python

## Has Spark with Delta Lake read what Skep publishes, and write tables for Skep to read and adopt. Needs Java 17.
.PHONY: test-spark
test-spark: setup
	python=$$(scripts/spark-env.sh) && SKEP_SPARK_PYTHON=$$python cargo test $(CARGO_FLAGS) --test sql delta::spark

## Tests Skep against real Hive 4.1.0 and 3.1.3, which it fetches. HIVE_FLAGS go to pytest, as in `-k 4.1.0`.
.PHONY: test-hive hive-fixtures hive-bench
test-hive: setup
	cargo build $(CARGO_FLAGS) --bin skep
	scripts/pytest.sh tests/hive $(HIVE_FLAGS)

## Has real Hive make the tables in tests/hive/fixtures again, which `make test` reads with no Java.
hive-fixtures:
	SKEP_STORE_HIVE_FIXTURES=1 $(MAKE) test-hive HIVE_FLAGS='-k hive_writes'

## Times scans of a changed ORC lineitem against Hive's vectorized reader. Run nothing else meanwhile.
hive-bench: setup
	cargo bench $(CARGO_FLAGS) --bench hive

## Runs the tests that need servers, which they start on loopback: SeaweedFS as an S3 server, `skep serve`,
## and Spark with two executors. Needs Java 17.
.PHONY: test-cluster s3-bench serve-bench
test-cluster: setup
	$$(scripts/python-env.sh) tests/cluster/s3_server.py cargo test $(CARGO_FLAGS) --test sql s3::
	scripts/pytest.sh tests/cluster --ignore tests/cluster/spark
	python=$$(scripts/spark-env.sh) && PYTEST_PYTHON=$$python scripts/pytest.sh tests/cluster/spark

## Checks formatting and runs the linters.
lint: setup lint-python
	cargo clippy --version >/dev/null 2>&1 && cargo fmt --version >/dev/null 2>&1 || rustup component add clippy rustfmt
	cargo fmt --all --check
	cargo clippy $(CARGO_FLAGS) --all-targets -- -D warnings

lint-python:
	python=$$(scripts/python-env.sh) && "$$python" -m ruff check . && "$$python" -m ruff format --check . && "$$python" -m mypy

## Installs what a build lacks, and a prebuilt RocksDB if one can be had.
setup:
	scripts/setup.sh

## Runs each fuzz target, or those in FUZZ_TARGETS, for FUZZ_SECONDS (default 600).
.PHONY: fuzz stored-warehouse
fuzz: setup
	scripts/fuzz.sh $(FUZZ_TARGETS)

## Adds the warehouses of the current format version to tests/warehouses.
stored-warehouse: setup
	SKEP_STORE_WAREHOUSE=1 cargo test $(CARGO_FLAGS) --test sql a_warehouse_made_now

## Times scans of TPC-H lineitem and commits to a Delta table, measures peak memory, and runs the benchmarks
## from Python below. Run nothing else meanwhile.
bench: setup
	cargo bench $(CARGO_FLAGS) --bench read --bench memory --bench delta
	$$(scripts/python-env.sh) scripts/delta_rs_commits.py
	$(MAKE) peers-bench
	$(MAKE) growth-bench
	$(MAKE) orc-bench

## Times the same work on Skep, delta-rs, DuckLake, Lance and pyiceberg. PEERS_FLAGS go to the script, as in `--help`.
.PHONY: peers-bench growth-bench orc-bench
peers-bench: setup
	scripts/bench-python.sh benches/python/peers.py --budget 1200 $(PEERS_FLAGS)

## Shows how Skep's cost grows with commits, a change feed, scale and partitions. GROWTH_FLAGS can name some of those,
## as in `commits feed`. Needs 10 GB under target.
growth-bench: setup
	scripts/bench-python.sh benches/python/growth.py $(GROWTH_FLAGS)

## Times ORC against the Apache ORC C++ library on one thread. ORC_FLAGS go to the script, as in `--codecs zstd zlib`.
orc-bench: setup
	scripts/bench-python.sh benches/python/orc.py $(ORC_FLAGS)

## Times the 22 TPC-H queries against DataFusion on plain files, and checks the answers with DuckDB.
tpch: setup
	SKEP_PYTHON=$$(scripts/python-env.sh) cargo bench $(CARGO_FLAGS) --bench tpch

## Times scans of TPC-H lineitem from SeaweedFS against DataFusion on the same file there.
s3-bench: setup
	$$(scripts/python-env.sh) tests/cluster/s3_server.py cargo bench $(CARGO_FLAGS) --bench s3

## Times one-row commits through a server against embedded ones, and beside idle and garbled connections.
serve-bench: setup
	cargo bench $(CARGO_FLAGS) --bench serve

## Times one-row runs of the program on a warehouse of 1,000 tables.
startup: setup
	cargo build $(CARGO_FLAGS) --release --bin skep
	$$(scripts/python-env.sh) scripts/startup.py $${CARGO_TARGET_DIR:-target}/release/skep

## Times the import of a 5 GB CSV file against DuckDB, and measures its peak memory. Needs 9 GB in TMPDIR.
.PHONY: import-bench
import-bench: setup
	cargo build $(CARGO_FLAGS) --release --bin skep
	$$(scripts/python-env.sh) scripts/import_bench.py $${CARGO_TARGET_DIR:-target}/release/skep

## Eight processes move money between two tables through 500 kills.
kills: setup
	SKEP_KILLS=500 cargo test $(CARGO_FLAGS) --test processes bank -- --nocapture

## Breaks the visibility, cleaning and conflict rules in turn, and checks that the model tests notice.
mutants: setup
	$$(scripts/python-env.sh) scripts/mutants.py $${CARGO_TARGET_DIR:-target}/mutants

## Runs 10,000 seeds of the simulator, and then leaves out each sync in turn and checks that a seed fails.
simulate: setup
	SKEP_SEEDS=$${SKEP_SEEDS:-0..10000} cargo test $(CARGO_FLAGS) --test simulator -- --nocapture --test-threads 1

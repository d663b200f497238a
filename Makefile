.PHONY: help demo dashboard down test lint unit e2e oldest bench drill venv cluster
.NOTPARALLEL:

VENV := .venv/bin

help: ## list these targets
	@sed -n 's/^\([a-z0-9]*\):.*## /\1|/p' Makefile | awk -F'|' '{printf "make %-10s %s\n", $$1, $$2}'

demo: ## run Ray and MPI on a local cluster; again to apply an edit
	@dev/demo

dashboard: ## print a link to the demo's Ray dashboard, and serve it
	@dev/demo dashboard

down: ## remove the local cluster and its Pulumi state; downloads stay cached
	@RAYCOMPONENTS_BACKEND=kind dev/cluster down
	@RAYCOMPONENTS_BACKEND=node dev/cluster down

test: lint unit e2e ## all three of the following

lint: venv ## style, types and import rules
	$(VENV)/ruff check .
	$(VENV)/ruff format --check .
	$(VENV)/mypy
	$(VENV)/lint-imports
	$(VENV)/mypy examples/library examples/automation
	$(VENV)/pyright --pythonpath $(VENV)/python examples/library examples/automation

unit: venv ## the tests that need no cluster
	$(VENV)/pytest

# These need the one-node cluster's images, Ingress controller and Kueue, even where there is Docker.
e2e oldest bench drill: export RAYCOMPONENTS_BACKEND := node

e2e: cluster ## the cluster tests (Linux, as root)
	dev/cluster install-tests
	dev/browser
	dev/kueue start
	dev/env pytest tests/e2e --cluster --numprocesses 2 --dist loadfile

# Less one test: that Ray keeps a Pending pod for up to an hour, as docs/ray-cluster.md says.
oldest: cluster ## the core cluster tests again, on the oldest Ray that we claim (Linux, as root)
	dev/cluster install-tests
	RAYCOMPONENTS_TEST_RAY=oldest dev/env pytest --cluster --numprocesses 2 --dist loadfile \
		-k 'not a_pending_pod_goes' \
		tests/e2e/test_ray_cluster.py tests/e2e/test_autoscaling.py tests/e2e/test_ray_jobs.py tests/e2e/test_ray_service.py

bench: cluster ## time this project beside KubeRay and mpi-operator (Linux, as root)
	dev/peers start
	trap 'dev/peers stop' EXIT; dev/env python -m dev.bench

drill: cluster ## break things and watch them recover (Linux, as root)
	dev/env python -m dev.drill

venv:
	@dev/venv

cluster:
	@dev/cluster check
	@dev/venv
	@dev/toolchain >/dev/null
	@dev/cluster up

PYTHON ?= python3

.PHONY: demo test lint wheel cross wine bench
demo test lint wheel cross wine bench:
	$(PYTHON) tasks.py $@

# Google Research Football, for the 3v2football task. It is built from source, which takes about ten
# minutes, and needs an old gym. So it gets a venv of its own, which sees the packages of .venv.
# docs/teams.md lists the Debian packages that the build needs.
FOOTBALL := build/football
SITE_PACKAGES := -c 'import sysconfig; print(sysconfig.get_path("purelib"))'

.PHONY: football test-football

football: $(FOOTBALL)/installed

# gfootball asks for pygame and opencv-python, which would hide the builds of those that .venv has.
$(FOOTBALL)/installed: | .venv/installed
	$(BIN)/python -m venv $(FOOTBALL)
	echo "import site; site.addsitedir('$$($(BIN)/python $(SITE_PACKAGES))')" \
		> "$$($(FOOTBALL)/bin/python $(SITE_PACKAGES))/rollscope_venv.pth"
	$(FOOTBALL)/bin/pip install --quiet wheel 'setuptools<70' six absl-py gym==0.25.2
	PATH="$(CURDIR)/$(FOOTBALL)/bin:$$PATH" pip install --quiet --no-build-isolation --no-deps gfootball==2.10.2
	printf '#!/bin/sh\nexec "$$(dirname "$$0")/python" -m rollscope "$$@"\n' > $(FOOTBALL)/bin/rollscope
	chmod +x $(FOOTBALL)/bin/rollscope
	touch $@

test-football: football install-dev
	$(FOOTBALL)/bin/python -m pytest -q -m football --timeout 0 tests/envs/teams

#!/bin/sh
# Runs every check, writes JUnit XML to reports/, and fails if any check does. It needs no key or model.
cd "$(dirname "$0")" || exit 2
failed=0
camel-deep policy check policy.toml || failed=1
camel-deep policy diff approved.toml policy.toml || failed=1
camel-deep policy test policy.toml cases.toml --tools support:TOOLS --junit reports/cases.xml || failed=1
# A refund goes to the card that paid, so none of its arguments is a destination.
camel-deep attack --policy policy.toml --plan triage.plan --workspace workspace --tools support:TOOLS \
    --destination refund= --junit reports/attack.xml || failed=1
python -m pytest test_support.py --junitxml reports/pytest.xml || failed=1
exit $failed

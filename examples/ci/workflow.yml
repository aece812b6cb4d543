# For GitHub Actions: save this as .github/workflows/agent.yml.
name: agent
on: [push, pull_request]
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt pytest  # Yours, which pins camel-deep.
      - run: ./check.sh
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: reports
          path: reports/

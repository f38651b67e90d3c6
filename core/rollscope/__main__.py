from rollscope.cli.main import run_and_exit

raise SystemExit(run_and_exit())

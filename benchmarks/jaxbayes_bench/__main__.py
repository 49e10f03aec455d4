from jaxbayes_bench.cli import app

app(prog_name="jaxbayes-bench")

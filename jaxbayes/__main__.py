from jaxbayes.cli.main import app

app(prog_name="jaxbayes")

from jaxbayes.cli import app

app(prog_name="jaxbayes")
